"""Which of ONNX Runtime's providers runs an export, with a stand-in for a build that has CUDA."""

import json
import sys
from types import SimpleNamespace

import pytest

from gtrans_plugin.inference import onnx_engine
from gtrans_plugin.inference.onnx_engine import CPU, CUDA, NEEDED_KERNELS

OPEN = 2**31 - 1
# ONNX Runtime 1.23 has an older Loop on CUDA, and only Microsoft's own Attention.
OLD = [("Loop", "", CUDA, (19, OPEN)), ("Attention", "com.microsoft", CUDA, (1, OPEN))]
ON_CPU = [("Loop", "", CPU, (23, 23)), ("Attention", "", CPU, (23, 23))]
LOOP, ATTENTION = ("Loop", "", CUDA, (23, 24)), ("Attention", "", CUDA, (23, 23))


class Session:
    def __init__(self, path, options, providers):
        self.facts, self.providers = path.read_text(), providers

    def get_modelmeta(self):
        return SimpleNamespace(custom_metadata_map={"gtrans": self.facts})

    def set_providers(self, providers):
        self.providers = providers


def runtime_with(providers, kernels):
    def listed():
        if kernels is None:
            raise RuntimeError("Failed to load library libonnxruntime_providers_cuda.so")
        names = ("op_name", "domain", "provider", "version_range")
        return [SimpleNamespace(**dict(zip(names, kernel, strict=True))) for kernel in [*ON_CPU, *kernels]]

    return SimpleNamespace(
        SessionOptions=SimpleNamespace,
        InferenceSession=Session,
        get_available_providers=lambda: providers,
        capi=SimpleNamespace(_pybind_state=SimpleNamespace(get_all_opkernel_def=listed)),
    )


@pytest.mark.parametrize(
    ("available", "kernels", "is_fast", "cpu", "wanted"),
    [
        ([CUDA, CPU], [*OLD, LOOP, ATTENTION], False, False, [CUDA, CPU]),
        ([CUDA, CPU], [*OLD, LOOP, ATTENTION], True, False, [CPU]),
        ([CUDA, CPU], [*OLD, LOOP, ATTENTION], False, True, [CPU]),
        ([CUDA, CPU], [*OLD, ATTENTION], False, False, [CPU]),
        ([CUDA, CPU], [*OLD, LOOP], False, False, [CPU]),
        ([CUDA, CPU], None, False, False, [CPU]),
        ([CPU], [LOOP, ATTENTION], False, False, [CPU]),
    ],
    ids=["all there", "int8", "--cpu", "no Loop", "no Attention", "no libraries", "no provider"],
)
def test_cuda_runs_only_what_it_has_kernels_for(tmp_path, monkeypatch, available, kernels, is_fast, cpu, wanted):
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime_with(available, kernels))
    (path := tmp_path / "model.onnx").write_text(json.dumps({"early_stop": is_fast}))
    assert onnx_engine._session(path, str(path), cpu, 1).providers == wanted


def test_the_real_list_of_kernels_is_read_rightly_and_the_versions_are_the_exports(monkeypatch):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    from gtrans_plugin.export.onnx.folder import OPSET

    assert {name: onnx.defs.get_schema(name, OPSET).since_version for name in NEEDED_KERNELS} == NEEDED_KERNELS
    if sys.platform == "darwin":
        pytest.skip("ONNX Runtime crashes on macOS when it lists its kernels")
    monkeypatch.setattr(onnx_engine, "CUDA", CPU)
    assert onnx_engine._cuda_has_kernels(runtime)
