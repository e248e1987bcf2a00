"""deepspeed.initialize with ZeRO stage 2."""

import deepspeed
import torch
import toy

CONFIG = {
    "train_micro_batch_size_per_gpu": 16,
    "optimizer": {"type": "AdamW", "params": {"lr": 0.01, "torch_adam": True}},
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 100_000},
}


def main() -> None:
    # On CPUs, DeepSpeed would first spend minutes compiling an operator that only inference uses.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

    model = toy.make_model()
    engine, _, batches, _ = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), training_data=toy.make_dataset(), config=CONFIG
    )
    for inputs, targets in batches:
        engine.backward(torch.nn.functional.mse_loss(engine(inputs.to(engine.device)), targets.to(engine.device)))
        engine.step()

    toy.report(engine.module)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
