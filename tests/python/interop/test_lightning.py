import pytest
import torch
from support import random_entries

lightning = pytest.importorskip("lightning")


def test_a_batch_moves_to_its_device():
    adj = random_entries().sparse()
    batch = {"blocks": [(adj, torch.arange(5))]}
    # The meta device shows the move on a machine without a GPU.
    target = torch.device("cuda:0" if torch.cuda.is_available() else "meta")
    [(moved, n_id)] = lightning.LightningModule().transfer_batch_to_device(batch, target, 0)[
        "blocks"
    ]
    assert {tensor.device for tensor in (*moved.csr(), n_id)} == {target}
    assert adj.device().type == "cpu"


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1, bias=False)

    def training_step(self, batch):
        adj, x = batch
        assert adj.device() == self.device
        out, target = (adj.matmul(h, "mean") for h in (self.linear(x), x.sum(1, keepdim=True)))
        return (out - target).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1.0)


@pytest.mark.filterwarnings("ignore:.*(many workers|LeafSpec)")
def test_a_trainer_fits_on_sampled_batches(tmp_path):
    adj, x = random_entries(200, 200, 2000).sparse(has_value=False), torch.randn(200, 4)

    def collate(seeds):
        sample, n_id = adj.sample_adj(torch.tensor(seeds), 4)
        return sample, x[n_id]

    model = Regression()
    lightning.Trainer(devices=1, max_epochs=4, barebones=True, default_root_dir=tmp_path).fit(
        model, torch.utils.data.DataLoader(range(200), 40, collate_fn=collate)
    )
    torch.testing.assert_close(
        model.linear.weight.detach().cpu(), torch.ones(1, 4), atol=0.02, rtol=0
    )
