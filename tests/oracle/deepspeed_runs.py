"""deepspeed_runs.py RUNS: trains with DeepSpeed once for each list of flags in the JSON array RUNS.

All runs share one set of processes, because importing torch and DeepSpeed takes longer than a short run does.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import peer

engine_module = peer.deepspeed.runtime.engine


def clip_and_keep_norm(engine):
    """Does what DeepSpeed does at stage 0 in fp32, but keeps the gradient norm, as its other stages do."""
    parameters, limit = engine.module.parameters(), engine.gradient_clipping()
    engine._global_grad_norm = engine_module.clip_grad_norm_(parameters, limit, mpu=engine.mpu)


engine_module.DeepSpeedEngine.clip_fp32_gradients = clip_and_keep_norm

# DeepSpeed refuses fp16 on a processor that has no instructions for it, although torch can compute it there.
peer.deepspeed.get_accelerator().is_fp16_supported = lambda: True

peer.main(json.loads(sys.argv[1]))
