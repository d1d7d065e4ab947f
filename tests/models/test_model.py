import subprocess
import sys
from pathlib import Path

TRAINED_MODEL = str(Path(__file__).parents[1] / "formats" / "model-1")


def test_inference_imports_onnxruntime_on_first_use_and_never_torch():
    script = f"""
import sys, numpy
from rotorwatch.models.registry import load_model
model = load_model({TRAINED_MODEL!r})
inputs = model.preprocess_signal(numpy.random.default_rng(0).normal(size=9000), 20000)
assert "onnxruntime" not in sys.modules
model.predict_probabilities(model.encode_inputs(inputs))
assert "onnxruntime" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
