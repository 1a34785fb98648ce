"""Chooses a layout that fits the workers or says what would, and makes the table that `--dry-run` prints."""

from dataclasses import replace

from giant_dist.config import Config
from giant_dist.errors import GiantError
from giant_dist.models.memory import GB, Counts, Need
from giant_dist.pipeline.sizing import Sizing

MOST_WORKERS = 4096


def layouts(config: Config, workers: int) -> list[Config]:
    """Return the layouts that `config` allows, in order of preference."""
    if config.layout == "columns" and workers > config.lightgcn.dim:
        raise GiantError(f"layout=columns has work for at most {config.lightgcn.dim} workers (lightgcn.dim)")
    if workers > 1 and config.lightgcn.backend == "dgl":
        if config.layout == "rows":
            raise GiantError("DGL propagates over the whole graph: use layout=columns, or one worker")
        return [replace(config, layout="columns")]
    if config.layout != "auto":
        return [config]
    if 1 < workers <= config.lightgcn.dim:
        return [replace(config, layout="rows"), replace(config, layout="columns")]
    return [replace(config, layout="rows")]


def choose_layout(counts: Counts, config: Config, workers: int, limit: Need) -> Config:
    """Return `config` with the first layout that fits in `limit`. If none does, the error says what would."""

    def peak(choice: Config, size: int) -> Need:
        return Sizing(counts, choice, size, limit.gpu > 0).peak()

    for choice in layouts(config, workers):
        if peak(choice, workers).fits(limit):
            return choice
    problem = f"each of {workers} worker(s) would need about {peak(choice, workers)}, and has {limit}"
    for size in range(workers, MOST_WORKERS + 1):
        for other in layouts(replace(config, layout="auto"), size):
            if peak(other, size).fits(limit):
                option = f" --set layout={other.layout}" * (config.layout not in ("auto", other.layout))
                raise GiantError(
                    f"{problem}. With that much for each worker, --workers {size}{option} would fit"
                )
    raise GiantError(
        f"{problem}. No number of such workers would fit: use larger ones, or a smaller model or batch"
    )


def report(counts: Counts, config: Config, workers: int) -> str:
    """Return what `--dry-run` prints."""
    lines = [
        f"{f'Memory of each of {workers} worker(s), GB':<36}{'on CPUs':>9}{'on GPUs: GPU':>15}{'host':>8}"
    ]
    rows: dict[str, tuple[Need, Need]] = {}
    for choice in layouts(config, workers):
        sizing, on_gpus = (Sizing(counts, choice, workers, on_gpu) for on_gpu in (False, True))
        for (name, cpu), gpu in zip(sizing.stages().items(), on_gpus.stages().values(), strict=True):
            rows[f"{name}, layout={choice.layout}" if name == "LightGCN" and workers > 1 else name] = cpu, gpu
    for name, (cpu, gpu) in sorted(rows.items(), key=lambda row: not row[0].startswith("LightGCN")):
        lines.append(f"  {name:<34}{cpu.host / GB:>9.1f}{gpu.gpu / GB:>15.1f}{gpu.host / GB:>8.1f}")
    disks = {
        "--out while training": sizing.out_bytes(),
        "the finished model": sizing.model_bytes(),
        "TMPDIR of a node with all workers": sizing.scratch_bytes(workers),
    }
    if workers > 1:
        disks["TMPDIR of a node with half of them"] = sizing.scratch_bytes(-(-workers // 2))
    return "\n".join(
        [*lines, "Disk, GB", *(f"  {name:<34}{size / GB:>9.1f}" for name, size in disks.items())]
    )
