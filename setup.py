from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

PARSERS = ["babel>=2.19", "markdown-it-py>=4", "mdit-py-plugins>=0.5", "polib>=1.2", "srt>=3.5", "webvtt-py>=0.6"]


class BuildWithStartupHook(build_py):
    """Puts the .pth file at the top of site-packages, in wheels and in editable installs alike."""

    def run(self) -> None:
        super().run()
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("gtrans_startup.pth", str(Path(top, "gtrans_startup.pth")))


setup(
    name="gtrans-plugin",
    version="0.1.0",
    description="GTrans and other translation models for fairseq, on today's Python and PyTorch",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    packages=find_packages(include=["gtrans_plugin*", "gtrans_startup*"]),
    package_data={"gtrans_plugin": ["py.typed"], "gtrans_plugin.server": ["page/*"]},
    cmdclass={"build_py": BuildWithStartupHook},
    install_requires=[
        "babel>=2.14",
        "fairseq==0.12.2",
        "ftfy>=6.2",
        "langcodes>=3.5",
        "language-data>=1.2",
        "lxml>=5",
        "numpy",
        "protobuf",
        "py3langid>=0.4",
        "pyyaml",
        "regex",
        "sacrebleu>=2.0",
        "sentencepiece>=0.2",
        "sentencex>=1.0",
        "torch>=2.9,<2.17",
        "tqdm",
        "unicode-rbnf>=2.3",
        "wrapt>=1.15",
    ],
    extras_require={
        "ctranslate2": ["ctranslate2>=4.0"],
        "documents": PARSERS,
        "onnx": ["onnx>=1.18", "onnxruntime>=1.23"],
        "plots": ["matplotlib>=3.6", "scikit-learn>=1.2"],
        "pretrained": ["safetensors", "tokenizers", "transformers>=5,<6"],
        "scores": ["rouge-score", "scikit-learn>=1.2", "seqeval"],
        "serve": ["fastapi>=0.110", "python-multipart", "uvicorn>=0.29", *PARSERS],
        "slurm": ["submitit>=1.5"],
        "tensorboard": ["tensorboard"],
        "subword-nmt": ["subword-nmt>=0.3.8"],
    },
    entry_points={"console_scripts": ["gtrans = gtrans_plugin.cli:main"]},
)
