"""Models of families that torchvision's classifiers lack, at the sizes that they are published in."""

from collections.abc import Callable
from itertools import chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class NormedBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        first = [nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1)]
        self.body = nn.Sequential(*first, nn.GroupNorm(32, after), nn.SiLU(), nn.Conv2d(after, after, 3, padding=1))
        self.skip = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.body(x)


def plain_block(before: int, after: int) -> nn.Module:
    first = [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(after, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU())


class UNet(nn.Module):
    """With group norms and nearest upsampling as in diffusion models, or as in segmentation."""

    def __init__(self, channels: int, widths: list[int], diffusion: bool) -> None:
        super().__init__()
        block: Callable[[int, int], nn.Module] = NormedBlock if diffusion else plain_block
        pairs = list(zip([widths[0], *widths], widths, strict=False))
        self.first = nn.Conv2d(channels, widths[0], 3, padding=1)
        self.downs = nn.ModuleList(block(before, after) for before, after in pairs)
        self.enlargers, self.ups = nn.ModuleList(), nn.ModuleList()
        for narrow, wide in reversed(pairs[1:]):
            nearest = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(wide, narrow, 3, padding=1))
            self.enlargers.append(nearest if diffusion else nn.ConvTranspose2d(wide, narrow, 2, 2))
            self.ups.append(block(2 * narrow, narrow))
        self.last = nn.Conv2d(widths[0], channels, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.downs[0](self.first(image))]
        for down in self.downs[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, up in zip(self.enlargers, self.ups, strict=True):
            x = up(torch.cat([enlarge(x), skips.pop()], 1))
        return self.last(x)


def instance_block(before: int, after: int, stride: int = 1) -> nn.Module:
    first = [nn.Conv2d(before, after, 3, stride, 1), nn.InstanceNorm2d(after, affine=True), nn.LeakyReLU()]
    second = [nn.Conv2d(after, after, 3, padding=1), nn.InstanceNorm2d(after, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*first, *second)


class MedicalUNet(nn.Module):
    """As nnU-Net's for slices: instance norms, and strides in place of pools."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise([32, 64, 128, 256, 512, 512]))
        self.first, self.last = instance_block(1, 32), nn.Conv2d(32, 4, 1)
        self.downs = nn.ModuleList(instance_block(narrow, wide, 2) for narrow, wide in pairs)
        self.enlargers = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in reversed(pairs))
        self.ups = nn.ModuleList(instance_block(2 * narrow, narrow) for narrow, _ in reversed(pairs))

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.first(image)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for enlarge, up in zip(self.enlargers, self.ups, strict=True):
            x = up(torch.cat([enlarge(x), skips.pop()], 1))
        return self.last(x)


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32 if i < 4 else 64, 3, padding=1) for i in range(5))

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for conv in self.convs[:-1]:
            parts.append(functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.convs[-1](torch.cat(parts, 1))


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class AttendingBlock(ResidualBlock):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(64, 4, 1), nn.ReLU(), nn.Conv2d(4, 64, 1))

    def forward(self, x: Tensor) -> Tensor:
        change = self.body(x)
        return x + change * torch.sigmoid(self.gate(change))


class CompactUpscaler(nn.Module):
    """By 4, as Real-ESRGAN's for video: a plain stack with PReLUs, added to the enlarged image."""

    def __init__(self) -> None:
        super().__init__()
        pairs = ((nn.Conv2d(before, 64, 3, padding=1), nn.PReLU(64)) for before in [3] + 16 * [64])
        self.body = nn.Sequential(*chain(*pairs), nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4))
        for conv in self.body[::2]:  # with the usual weights, the stack would fade to nothing beside that image
            nn.init.kaiming_normal_(conv.weight)

    def forward(self, image: Tensor) -> Tensor:
        return self.body(image) + functional.interpolate(image, scale_factor=4)


def upscaler(block: Callable[[], nn.Module], count: int) -> nn.Module:
    """By 2: ESRGAN's dense blocks, EDSR's residual ones or RCAN's with gates, and a pixel shuffle."""
    tail = [nn.Conv2d(64, 256, 3, padding=1), nn.PixelShuffle(2), nn.Conv2d(64, 3, 3, padding=1)]
    return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *(block() for _ in range(count)), *tail)


class Encoder(nn.Module):
    """One of transformers' encoders, with one input. `fused` is PyTorch's own attention kernel."""

    def __init__(self, name: str, fused: bool) -> None:
        import transformers as t  # takes seconds, so only here

        super().__init__()
        options = {"attn_implementation": "sdpa" if fused else "eager"}
        conformer = {"num_hidden_layers": 4, "position_embeddings_type": "rotary"}
        makers = {
            "audio_transformer": lambda: t.ASTModel(t.ASTConfig(num_hidden_layers=6, **options)),
            "conformer": lambda: t.Wav2Vec2ConformerModel(t.Wav2Vec2ConformerConfig(**conformer)),
            "t5_encoder": lambda: t.T5EncoderModel(t.T5Config()),
            "whisper_encoder": lambda: t.WhisperModel(t.WhisperConfig(**options)).encoder,
            "wav2vec2": lambda: t.Wav2Vec2Model(t.Wav2Vec2Config(num_hidden_layers=6, **options)),
            "bert": lambda: t.BertModel(t.BertConfig(**options), add_pooling_layer=False),
            "clip_text": lambda: t.CLIPTextModel(t.CLIPTextConfig(**options)),
        }
        self.model = makers[name]()

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).last_hidden_state


def image(channels: int, side: int) -> Callable[[int], Tensor]:
    return lambda batch: torch.randn(batch, channels, side, side)


def tokens(count: int) -> Callable[[int], Tensor]:
    return lambda batch: torch.randint(0, 30000, (batch, count))


# By name: the model, given whether it may be fused; and its input, given a batch size.
MODELS: dict[str, tuple[Callable[[bool], nn.Module], Callable[[int], Tensor]]] = {
    "diffusion_unet": (lambda _: UNet(4, [128, 256, 512], diffusion=True), image(4, 64)),
    "segmenting_unet": (lambda _: UNet(3, [32, 64, 128, 256, 512], diffusion=False), image(3, 256)),
    "medical_unet": (lambda _: MedicalUNet(), image(1, 256)),
    "compact_upscaler": (lambda _: CompactUpscaler(), image(3, 256)),
    "rcan": (lambda _: upscaler(AttendingBlock, 20), image(3, 96)),
    "esrgan": (lambda _: upscaler(DenseBlock, 6), image(3, 96)),
    "edsr": (lambda _: upscaler(ResidualBlock, 16), image(3, 96)),
    "whisper_encoder": (lambda fused: Encoder("whisper_encoder", fused), lambda batch: torch.randn(batch, 80, 3000)),
    "wav2vec2": (lambda fused: Encoder("wav2vec2", fused), lambda batch: torch.randn(batch, 80000)),
    "audio_transformer": (
        lambda fused: Encoder("audio_transformer", fused),
        lambda batch: torch.randn(batch, 1024, 128),
    ),
    "conformer": (lambda fused: Encoder("conformer", fused), lambda batch: torch.randn(batch, 80000)),
    "t5_encoder": (lambda fused: Encoder("t5_encoder", fused), tokens(256)),
    "bert": (lambda fused: Encoder("bert", fused), tokens(384)),
    "clip_text": (lambda fused: Encoder("clip_text", fused), tokens(77)),
}
