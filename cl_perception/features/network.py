"""The frozen network, from a crop to its feature vector. Exported for the CPU, run as it is on a GPU."""

from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from cl_perception.features.recipes import CROP_PX, REGION_CELLS, Recipe, Weights
from cl_perception.features.weights import weights_file

PATCH_PX = 14
HEAD_DIMENSIONS = 384


def pretrained(weights: Weights, **options: Any) -> Any:
    source = {"file": str(weights_file(weights))}
    model = timm.create_model(weights.model, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, **options)
    return model.eval().requires_grad_(False)


class Regrid(nn.Module):
    """Resamples flattened square maps, as a product with a fixed matrix that every runtime computes alike."""

    matrix: Tensor

    def __init__(self, cells_in: int, cells_out: int) -> None:
        super().__init__()
        self.cells_in = cells_in
        distance = (_centres(cells_in)[:, None] - _centres(cells_out)).abs() * min(cells_in, cells_out) / 2
        tent = (1 - distance).clamp(min=0)
        self.register_buffer("matrix", tent / tent.sum(0))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.matrix.T @ maps.reshape(-1, self.cells_in, self.cells_in) @ self.matrix).flatten(1)


class Foreground(nn.Module):
    """Splits a grid of tokens in two: those like the middle of the crop, and those like its rim."""

    rim: Tensor
    radius_squared: Tensor

    def __init__(self, cells: int) -> None:
        super().__init__()
        rim = torch.ones(cells, cells)
        rim[1:-1, 1:-1] = 0
        self.register_buffer("rim", rim.flatten())
        self.register_buffer("radius_squared", (_centres(cells)[:, None] ** 2 + _centres(cells) ** 2).flatten())
        self.regrid = Regrid(REGION_CELLS, cells)

    def forward(self, tokens: Tensor, region: Tensor, masked: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each token's weight in pooling, and its log-odds of lying on the object."""
        region = self.regrid(region)
        tokens = normalize(tokens - tokens.mean(1, keepdim=True), dim=-1)
        central = torch.exp(-self.radius_squared / 0.72)
        outside = torch.maximum(self.rim, 1 - region)
        inner, outer = (1 - outside) * torch.exp(-self.radius_squared / 0.245), outside
        for _ in range(3):
            on, off = _pool(tokens, inner), _pool(tokens, outer)
            odds = 20 * ((tokens - (on + off)[:, None] / 2) @ (on - off)[..., None])[..., 0]
            found = odds.sigmoid() * region
            inner, outer = found * (1 - self.rim) * central, (1 - found) * (0.3 + outside)
        # The floor ranks the tokens off the object too, so that every runtime prunes the same ones.
        return (masked * region + (1 - masked) * found + 1e-4) * central, odds


class Describer(nn.Module):
    """Pools a convnet's maps, a transformer's tokens and the colours over the object, and not its surroundings."""

    mean: Tensor
    deviation: Tensor
    projection: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.convnet = pretrained(recipe.convnet)
        self.transformer = recipe.transformer and pretrained(recipe.transformer, img_size=recipe.transformer_px)
        cells = recipe.transformer_px // PATCH_PX if recipe.transformer else CROP_PX // 16
        self.kept_tokens = int(recipe.kept_token_share * cells**2)
        self.foreground = Foreground(cells)
        self.regrid = nn.ModuleDict({str(stride): Regrid(cells, CROP_PX // stride) for stride in (4, 8, 16, 32)})
        config = self.convnet.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("deviation", torch.tensor(config["std"])[:, None, None])
        # RandomState's stream is frozen across NumPy's versions.
        directions = np.random.RandomState(0).standard_normal((self.convnet.head_hidden_size, HEAD_DIMENSIONS))
        left, _, right = np.linalg.svd(directions, full_matrices=False)
        self.register_buffer("projection", torch.from_numpy(left @ right).float())

    def forward(self, pixels: Tensor, region: Tensor, masked: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the fields of a batch of `Crop`s. Returns unit feature vectors and foreground log-odds."""
        colours = pixels.permute(0, 3, 1, 2).float() / 255
        image = ((colours - self.mean) / self.deviation).to(self.convnet.conv_stem.weight.dtype)
        maps, latest = [], self.convnet.bn1(self.convnet.conv_stem(image))
        for stage in self.convnet.blocks:
            latest = stage(latest)
            maps.append(latest)

        parts = {}
        if self.transformer:
            parts["kind"], parts["patches"], weights, odds = self._attend(image, region, masked)
        else:
            weights, odds = self.foreground(_cells(maps[4]), region, masked)
        by_stride = {int(stride): regrid(weights) for stride, regrid in self.regrid.items()}
        W = [by_stride[s] for s in (4, 8, 16, 16, 32, 32)]
        pooled = [_pool(_cells(m), w) for m, w in zip(maps[1:], W, strict=True)]
        sg = [(_pool(_cells(m) ** 2, w) - u**2).clamp(min=0).sqrt() for m, w, u in zip(maps[1:5], W, pooled)]
        hd = lambda p: self.convnet.act2(self.convnet.conv_head(p[..., None, None].to(image.dtype))).flatten(1).float() @ self.projection
        parts["head"], parts["whole"] = hd(pooled[-1]), hd(latest.float().mean((2, 3)))
        cat = lambda z: torch.cat([normalize(a) for a in z], 1)
        parts["low"], parts["mid"], parts["spread"] = cat(pooled[:2]), cat(pooled[2:5]), cat([a - a.mean(1, keepdim=True) for a in sg])
        p = avg_pool2d(colours, 8).flatten(2); w = by_stride[8]; l = (p + .06).log()
        def k(v, lo, hi, n):
            c = torch.linspace(lo, hi, n); return (1 - (v.clamp(lo, hi)[..., None] - c).abs() / (c[1] - c[0])).clamp(min=0)
        u = l[:, 0] - l[:, 1]; v = (l[:, 0] + l[:, 1]) / 2 - l[:, 2]; sq = lambda z: z.sign() * ((z.abs() + .1).sqrt() - .1**.5)
        j = lambda a, b: ((a * w[..., None]).transpose(1, 2) @ b).flatten(1).sqrt()
        parts["c2"] = j(k(u, -1, 1.6, 11), k(v, -1.2, 1.6, 11))
        for name, n, m in (("c3", 6, 4), ("c4", 11, 3)):
            parts[name] = j(k(sq(u), -.6, .9, n), (k(sq(v), -.6, .9, n)[..., None] * k(p.amax(1), .1, .9, m)[:, :, None]).flatten(2))
        features = torch.cat([length * normalize(parts[name]) for name, length in self.recipe.mix.items()], 1)
        return normalize(features), odds

    def _attend(self, image: Tensor, region: Tensor, masked: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Drops the background's tokens halfway up: that saves time, and keeps the room out of the class token."""
        vit, split = self.transformer, self.recipe.prune_after_block
        image = nn.functional.interpolate(image, self.recipe.transformer_px, mode="bilinear")
        tokens = vit.blocks[:split](vit._pos_embed(vit.patch_embed(image)))
        weights, odds = self.foreground(vit.norm(tokens[:, 1:]).float(), region, masked)
        kept_weights, kept = weights.topk(self.kept_tokens)
        patches = tokens[:, 1:].gather(1, kept[..., None].expand(-1, -1, vit.embed_dim))
        tokens = vit.norm(vit.blocks[split:](torch.cat([tokens[:, :1], patches], 1))).float()
        return tokens[:, 0], _pool(tokens[:, 1:], kept_weights), weights, odds


def _centres(cells: int) -> Tensor:
    return (torch.arange(cells) + 0.5) / cells * 2 - 1


def _cells(maps: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2).float()


def _pool(cells: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ cells)[:, 0] / (weights.sum(1, keepdim=True) + 1e-6)
