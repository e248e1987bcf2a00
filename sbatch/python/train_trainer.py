"""The Hugging Face Trainer, and Accelerate beneath it."""

import torch
import toy
import transformers


class Regression(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.net = toy.make_model()

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.net(inputs), labels)}


def main() -> None:
    arguments = transformers.TrainingArguments(
        per_device_train_batch_size=16,
        learning_rate=0.01,
        num_train_epochs=1,
        save_strategy="no",
        disable_tqdm=True,
        ddp_find_unused_parameters=False,
        # Without a GPU, Accelerate joins the ranks only if it is asked for the CPU.
        use_cpu=not torch.cuda.is_available(),
    )
    model = Regression()
    records = [{"inputs": inputs, "labels": labels} for inputs, labels in toy.make_dataset()]
    transformers.Trainer(model=model, args=arguments, train_dataset=records).train()

    toy.report(model.net)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
