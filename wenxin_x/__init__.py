"""Fine-tune NLP models from cached data sets."""
