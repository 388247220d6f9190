"""The optional parts of the install, and what a user is told when one is missing."""

import platform
from importlib.util import find_spec

from textblend.errors import MissingExtraError

_PACKAGES = {
    "train": ("torch", "transformers", "sklearn", "scipy", "matplotlib"),
    "onnx": ("onnx", "onnxruntime", "tokenizers"),
    "serve": ("fastapi", "fastapi_offline", "httptools", "prometheus_client", "uvicorn"),
    "fasttext": ("fasttext",),
    "ray": ("ray",),
    "llm": ("openai", "huggingface_hub"),
}


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Raise an error that says how to install `extra`, if any of its packages is missing.

    `purpose` starts the message. Name `packages` to check only those.
    """
    for package in packages or _PACKAGES[extra]:
        if find_spec(package) is None:
            raise MissingExtraError(f"{purpose} needs {package}, {where_to_get(extra, package)}")


def where_to_get(extra: str, package: str = "") -> str:
    """How to install a package, as a clause to follow its name."""
    if package == "torch" and (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return (
            "which is no longer built for Intel Macs. Use a Linux container or another machine; "
            "the default student that it trains runs here. On Apple silicon, use an arm64 Python"
        )
    command = f'pip install ".[{extra}]"'
    return f"which comes with the {extra} extra. In textblend's folder, run: {command}"
