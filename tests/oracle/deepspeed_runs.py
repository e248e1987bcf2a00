"""Runs the peer once for each list of flags in a JSON argument. One launch pays for the imports once."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import peer

# DeepSpeed refuses fp16 on a processor without instructions for it, though torch computes it there.
peer.deepspeed.get_accelerator().is_fp16_supported = lambda: True

peer.main(json.loads(sys.argv[1]))
