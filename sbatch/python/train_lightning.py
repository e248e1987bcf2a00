"""A LightningModule under DDP."""

import os

import lightning
import torch
import toy


class Regression(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.net = toy.make_model()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.01)


def main() -> None:
    model = Regression()
    # Lightning needs the number of nodes and devices, whatever the launcher.
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        max_epochs=1,
        barebones=True,
    )
    trainer.fit(model, torch.utils.data.DataLoader(toy.make_dataset(), batch_size=16))
    toy.report(model.net)


if __name__ == "__main__":
    main()
