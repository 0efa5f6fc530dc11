"""The wenxin-x command. Commands parse, call the library and print; none of it is a Python interface."""


def main() -> None:
    from wenxin_x_cli.app import app

    app(prog_name="wenxin-x")
