"""The same application as the installed `viv` command."""

from viv.pipeline.cli import main

if __name__ == "__main__":
    main()
