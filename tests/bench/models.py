"""The benchmark's models, with seeded random weights, so that nothing is downloaded.

Random weights hide faults unless every layer shows in the output. So no parameter stays at a constant, and batch norms
get statistics from a batch of inputs. The weights are the same at every batch size.
"""

import other_models
import torch
import torchvision
from rows import MATMUL, TEXT_MODELS

Inputs = dict[str, torch.Tensor]
TOKENS = 128


class Product(torch.nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.b = torch.nn.Parameter(torch.randn(size, size) / size**0.5)

    def forward(self, a: torch.Tensor) -> torch.Tensor:
        return a @ self.b


class Segmenter(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)["out"]


class Transformer(torch.nn.Module):
    """`fused` is PyTorch at its fastest: its own attention kernel, and a mask that needs no look from the host."""

    def __init__(self, name: str, fused: bool) -> None:
        import transformers  # takes seconds, so only here

        super().__init__()
        self.fused, self.causal = fused, name == "distilgpt2"
        attention = "sdpa" if fused else "eager"
        if name == "minilm":
            sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
            config = transformers.BertConfig(**sizes, attn_implementation=attention)
            self.model = transformers.BertModel(config, add_pooling_layer=False)
        else:
            config = transformers.GPT2Config(n_layer=6, use_cache=False, attn_implementation=attention)
            self.model = transformers.GPT2Model(config)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        if self.fused:
            attention_mask = attention_mask[:, None, None, :].bool()
            if self.causal:
                attention_mask = attention_mask.expand(-1, -1, TOKENS, -1).tril()
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def draw(name: str, batch: int, fused: bool) -> tuple[torch.nn.Module, Inputs]:
    if name == MATMUL:
        return Product(4096), {"a": torch.randn(4096, 4096)}
    if name in other_models.MODELS:
        make, sample = other_models.MODELS[name]
        return make(fused), {"x": sample(batch)}
    if name == "lraspp":
        return Segmenter("lraspp_mobilenet_v3_large"), {"image": torch.randn(batch, 3, 256, 320)}
    if name in TEXT_MODELS:
        ids, mask = torch.randint(0, 30000, (batch, TOKENS)), (torch.arange(TOKENS) < 100).long().repeat(batch, 1)
        return Transformer(name, fused), {"input_ids": ids, "attention_mask": mask}
    return torchvision.models.get_model(name), {"image": torch.randn(batch, 3, 224, 224)}


@torch.no_grad()
def build(name: str, batch: int, fused: bool = False) -> tuple[torch.nn.Module, Inputs]:
    """A model in inference mode, and inputs for it. A name that `draw` does not list is a torchvision classifier's."""
    torch.manual_seed(0)
    model, sample = draw(name, 4, fused)
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(0.05 * torch.randn_like(parameter))
    model.eval()
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.weight.mul_(0.5)  # damped, or a deep random network amplifies every rounding error
        norm.bias.add_(0.3)
        norm.momentum = None
        norm.train()
    if norms:
        model(*sample.values())
    return model.eval(), draw(name, batch, fused)[1]
