import sys


class CommandError(Exception):
    """Ends the command with one line on standard error."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def tell(message: object) -> None:
    print(f"llm-projector: {message}", file=sys.stderr, flush=True)
