"""The usual call of `pymc.sample`, which runs nutpie on numba, without its compiling."""

import logging
import time
from importlib.util import find_spec
from typing import Any

from pytensor.compile.mode import get_mode
from pytensor.link.numba import NumbaLinker

from shape_infer import upstream

_log = logging.getLogger("pymc.sampling.mcmc")

#: With any other argument, `pymc.sample` does the work.
_OPTIONS = {
    "blas_cores",
    "chains",
    "compute_convergence_checks",  # PyMC makes none for nutpie.
    "cores",
    "discard_tuned_samples",
    "idata_kwargs",
    "initvals",
    "nuts",
    "nuts_sampler",
    "progressbar",
    "progressbar_theme",
    "quiet",
    "random_seed",
    "target_accept",
    "tune",
    "var_names",
}


def is_usual(model: Any, options: dict[str, Any]) -> bool:
    """Say whether PyMC would run nutpie on numba, and neither warn nor refuse."""
    nuts = options.get("nuts", {})
    seed = options.get("random_seed")
    return (
        options.keys() <= _OPTIONS
        and find_spec("nutpie") is not None
        and options.get("nuts_sampler") in (None, "nutpie")
        and isinstance(get_mode(None).linker, NumbaLinker)
        and isinstance(options.get("initvals"), dict | None)
        and (options.get("idata_kwargs") or {}).keys() <= {"include_transformed"}
        and not nuts.keys() & {"backend", "gradient_backend"}
        and not ("target_accept" in nuts and "target_accept" in options)
        and 0 < ((nuts | options).get("target_accept", 0.8) or 0) < 1
        and not (isinstance(seed, int) and seed < 0)
        and upstream.prefers_nuts(model)
    )


def run_nutpie(
    compiled: Any,
    model: Any,
    draws: int,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    blas_cores: int | str | None = "auto",
    random_seed: Any = None,
    quiet: bool = False,
    progressbar: Any = True,
    progressbar_theme: Any = None,
    discard_tuned_samples: bool = True,
    idata_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Sample with the settings and the seed that `pymc.sample` gives nutpie."""
    import nutpie
    from pymc.backends.arviz import patch_nutpie_idata
    from pymc.progress_bar import NutpieProgressBarManager
    from pymc.util import get_random_generator

    settings = dict(options.get("nuts", {}))
    if "target_accept" in options:
        settings["target_accept"] = options["target_accept"]
    if "max_treedepth" in settings:
        settings["maxdepth"] = settings.pop("max_treedepth")
    chains, cores, limiting_blas = upstream.chains_and_cores(chains, cores, blas_cores)
    first, *_ = get_random_generator(random_seed).spawn(chains)
    if not quiet:
        if draws < 100:
            _log.warning(f"{draws} draws a chain are too few for r-hat and ESS.")
        _log.info(f"NUTS[nutpie]: {model.free_RVs}")

    bars = NutpieProgressBarManager(
        chains, draws, False if quiet else progressbar, progressbar_theme
    )
    start = time.time()
    with limiting_blas(), bars:
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=1 if tune == 0 else tune,  # nutpie cannot do without.
            chains=chains,
            cores=cores,
            seed=int(first.integers(2**30)),
            save_warmup=not discard_tuned_samples,
            store_unconstrained=(idata_kwargs or {}).get("include_transformed", False),
            progress_bar=False,
            progress_callback=bars.update,
            **settings,
        )
    patch_nutpie_idata(trace, model, sampling_time=time.time() - start)
    return trace
