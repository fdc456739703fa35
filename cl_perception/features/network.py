"""The frozen networks, from pixels to features. Exported for the CPU, run as they are on a GPU."""

from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, linear, normalize

from cl_perception.features.recipes import CELL_PX, CROP_PX, REGION_CELLS, TILE_CELLS, TILE_PX, Recipe, Weights
from cl_perception.features.weights import weights_file

HEAD_DIMENSIONS = 384
CELL_COLOUR = 0.5  # its length beside the network's features, in the search
STAGE_STRIDES = (4, 8, 16, 16, 32, 32)  # of the convnet's stages, after the first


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


class Standardise(nn.Module):
    """From a batch of RGB bytes to what both networks were trained on."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(config["std"])[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.deviation


class Palette(nn.Module):
    """A soft histogram of two opponent hues and brightness, finest near grey, where most objects lie."""

    hues: Tensor
    levels: Tensor

    def __init__(self, hue_bins: int) -> None:
        super().__init__()
        self.register_buffer("hues", torch.linspace(-0.6, 0.9, hue_bins))
        self.register_buffer("levels", torch.linspace(0.1, 0.9, 3))

    def forward(self, pixels: Tensor, weights: Tensor) -> Tensor:
        """One for the whole crop, with a weight for each square of 8 pixels."""
        first, rest = self._memberships(pixels, 8)
        return ((first * weights[..., None]).transpose(1, 2) @ rest).flatten(1).sqrt()

    def by_cell(self, pixels: Tensor) -> Tensor:
        """One for each cell of a tile, from its four quarters."""
        first, rest = (
            part.reshape(-1, TILE_CELLS, 2, TILE_CELLS, 2, part.shape[2]).transpose(2, 3).reshape(-1, 4, part.shape[2])
            for part in self._memberships(pixels, CELL_PX // 2)
        )
        return (first.transpose(1, 2) @ rest).reshape(len(pixels), TILE_CELLS**2, -1).sqrt()

    def _memberships(self, pixels: Tensor, square_px: int) -> tuple[Tensor, Tensor]:
        """The histogram's bins are all products of one from the first result and one from the second."""
        colours = avg_pool2d(pixels.permute(0, 3, 1, 2).float(), square_px).flatten(2) / 255
        red, green, blue = (colours + 0.06).log().unbind(1)
        first, second = (
            _soft_bins(hue.sign() * ((hue.abs() + 0.1).sqrt() - 0.1**0.5), self.hues)
            for hue in (red - green, (red + green) / 2 - blue)
        )
        return first, (second[..., None] * _soft_bins(colours.amax(1), self.levels)[:, :, None]).flatten(2)


class Describer(nn.Module):
    """Pools a convnet's maps, a transformer's tokens and the colours over the object, and not its surroundings."""

    projection: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.convnet = pretrained(recipe.convnet)
        self.transformer: Any = recipe.transformer and pretrained(recipe.transformer, img_size=recipe.transformer_px)
        cells = recipe.transformer_px // CELL_PX if recipe.transformer else CROP_PX // 16
        self.kept_tokens = int(recipe.kept_token_share * cells**2)
        self.standardise = Standardise(self.convnet.pretrained_cfg)
        self.foreground = Foreground(cells)
        self.palette = Palette(11)
        self.regrids = nn.ModuleList(Regrid(cells, CROP_PX // stride) for stride in STAGE_STRIDES)
        # RandomState's stream is frozen across NumPy's versions.
        directions = np.random.RandomState(0).standard_normal((self.convnet.head_hidden_size, HEAD_DIMENSIONS))
        left, _, right = np.linalg.svd(directions, full_matrices=False)
        self.register_buffer("projection", torch.from_numpy(left @ right).float())

    def forward(self, pixels: Tensor, region: Tensor, masked: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the fields of a batch of `Crop`s. Returns unit feature vectors and foreground log-odds."""
        image = self.standardise(pixels).to(self.convnet.conv_stem.weight.dtype)
        stages = [_cells(maps) for maps in _stages(self.convnet, image)[1:]]
        parts = {}
        if self.transformer:
            parts["kind"], weights, odds = self._attend(image, region, masked)
        else:
            weights, odds = self.foreground(stages[3], region, masked)

        grids = [regrid(weights) for regrid in self.regrids]
        spreads = [_spread(stage, grid) for stage, grid in zip(stages[:4], grids, strict=False)]
        parts["looks"] = self._summarise(torch.stack([_pool(stages[-1], grids[-1]), stages[-1].mean(1)], 1))
        parts["texture"] = torch.cat([normalize(spread - spread.mean(1, keepdim=True)) for spread in spreads], 1)
        parts["colour"] = self.palette(pixels, grids[1])
        return normalize(
            torch.cat([length * normalize(parts[part]) for part, length in self.recipe.mix.items()], 1)
        ), odds

    def _summarise(self, pooled: Tensor) -> Tensor:
        """Several poolings of each crop at once, since reading these weights takes longer than using them."""
        head = self.convnet.conv_head
        hidden = linear(pooled.to(head.weight.dtype), head.weight.flatten(1), head.bias)
        return normalize(self.convnet.act2(hidden).float() @ self.projection, dim=2).sum(1)

    def _attend(self, image: Tensor, region: Tensor, masked: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Drops the background's tokens halfway up: that saves time, and keeps the room out of the class token."""
        vit, split = self.transformer, self.recipe.prune_after_block
        tokens = _tokens(vit, interpolate(image, self.recipe.transformer_px, mode="bilinear"), split)
        weights, odds = self.foreground(vit.norm(tokens[:, 1:]).float(), region, masked)
        kept_weights, kept = weights.topk(self.kept_tokens)
        patches = tokens[:, 1:].gather(1, kept[..., None].expand(-1, -1, vit.embed_dim))
        tokens = vit.norm(vit.blocks[split:](torch.cat([tokens[:, :1], patches], 1))).float()
        return normalize(tokens[:, 0]) + normalize(_pool(tokens[:, 1:], kept_weights)) / 2, weights, odds


class Scanner(nn.Module):
    """One feature vector for each cell of a square tile of a frame, for finding objects in it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.blocks = recipe.search_blocks
        self.network = (
            pretrained(recipe.transformer, img_size=TILE_PX) if recipe.transformer else pretrained(recipe.convnet)
        )
        self.is_transformer = recipe.transformer is not None
        self.standardise = Standardise(self.network.pretrained_cfg)
        self.palette = Palette(6)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        image = self.standardise(pixels).to(next(self.network.parameters()).dtype)
        if self.is_transformer:
            cells = self.network.norm(_tokens(self.network, image, self.blocks)[:, 1:]).float()
        else:
            stages = _stages(self.network, interpolate(image, TILE_CELLS * 16, mode="bilinear"))[2 : self.blocks]
            cells = torch.cat(
                [normalize(_cells(interpolate(s, TILE_CELLS, mode="bilinear")), dim=2) for s in stages], 2
            )
        return (torch.cat([normalize(cells, dim=2), CELL_COLOUR * normalize(self.palette.by_cell(pixels), dim=2)], 2),)


def _stages(convnet: Any, image: Tensor) -> list[Tensor]:
    maps = [convnet.bn1(convnet.conv_stem(image))]
    for stage in convnet.blocks:
        maps.append(stage(maps[-1]))
    return maps[1:]


def _tokens(vit: Any, image: Tensor, blocks: int) -> Tensor:
    return vit.blocks[:blocks](vit._pos_embed(vit.patch_embed(image)))


def _soft_bins(values: Tensor, centres: Tensor) -> Tensor:
    distance = (values.clamp(centres[0], centres[-1])[..., None] - centres).abs()
    return (1 - distance / (centres[1] - centres[0])).clamp(min=0)


def _centres(cells: int) -> Tensor:
    return (torch.arange(cells) + 0.5) / cells * 2 - 1


def _cells(maps: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2).float()


def _pool(cells: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ cells)[:, 0] / (weights.sum(1, keepdim=True) + 1e-6)


def _spread(cells: Tensor, weights: Tensor) -> Tensor:
    return (_pool(cells**2, weights) - _pool(cells, weights) ** 2).clamp(min=0).sqrt()


NETWORKS = {"describer": Describer, "scanner": Scanner}


def example_inputs(network: str, batch: int) -> dict[str, Tensor]:
    if network == "scanner":
        return {"pixels": torch.zeros(batch, TILE_PX, TILE_PX, 3, dtype=torch.uint8)}
    return {
        "pixels": torch.zeros(batch, CROP_PX, CROP_PX, 3, dtype=torch.uint8),
        "region": torch.ones(batch, REGION_CELLS, REGION_CELLS),
        "masked": torch.zeros(batch, 1),
    }
