"""Where the `tiletune` command starts, before any package that an install with `--no-deps` lacks."""

import sys


def main() -> None:
    try:
        from .cli import main as program
    except ImportError as error:
        from .cli.requirements import explained

        sys.exit(f"error: {explained(error)}")
    program.main()


if __name__ == "__main__":
    main()
