# For a CPU:  docker build -t wenxin-x .
# For a GPU:  docker build -t wenxin-x --build-arg DEVICE=cu126 .     (or cu118, cu129, cu130)
# Paddle's GPU wheels bring CUDA, cuDNN and NCCL with them, so one base image serves both.
FROM python:3.12-slim-bookworm

ARG DEVICE=cpu
# A mirror of PyPI, where that is slow: --build-arg PIP_INDEX_URL=...
ARG PIP_INDEX_URL
ENV LANG=C.UTF-8 PIP_NO_CACHE_DIR=1 NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Paddle links against OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

# A layer of its own, so that a change to the source does not fetch gigabytes again.
RUN if [ "$DEVICE" = cpu ]; then pip install paddlepaddle==3.3.1; \
    else pip install paddlepaddle-gpu==3.3.1 -i "https://www.paddlepaddle.org.cn/packages/stable/$DEVICE/"; fi

WORKDIR /opt/wenxin-x
COPY . .
RUN if [ "$DEVICE" = cpu ]; then pip install ".[paddle,onnx,serve]"; else pip install ".[paddle-gpu,onnx,serve]"; fi

# Mount your folder here. The cache and the downloaded models then outlast the container.
WORKDIR /work
ENV WENXIN_X_CACHE=/work/.cache/wenxin-x HF_HOME=/work/.cache/huggingface NUMBA_CACHE_DIR=/work/.cache/numba
# To serve a model, which may be mounted read-only:
#   docker run -p 127.0.0.1:8000:8000 -e WENXIN_X_API_KEY -v "$PWD/run:/model:ro" wenxin-x serve /model --host 0.0.0.0
EXPOSE 8000
ENTRYPOINT ["wenxin-x"]
CMD ["doctor"]
