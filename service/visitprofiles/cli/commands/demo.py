"""`visitprofiles demo`"""

from functools import partial
from pathlib import Path

from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.platforms import require_posix
from visitprofiles.settings import Settings, WebSettings


@with_settings(WebSettings, also=("seed", "recluster_every"))
def demo(settings: Settings) -> None:
    """Run the live service on simulated traffic. It needs nothing else."""
    require_posix()
    from visitprofiles.cli.demo_site import DemoSite
    from visitprofiles.cli.serving import run_service
    from visitprofiles.cli.warm_up import compile_meanwhile, parse_a_line

    compile_meanwhile(parse_a_line)
    # Variables that point at a real site's Kafka or Redis must not send made-up traffic there.
    wanted = {*WebSettings.model_fields, "seed", "recluster_every", "log_level"}
    site = DemoSite({name: getattr(settings, name) for name in wanted & settings.model_fields_set})
    greet = partial(_greet, site.catalogue)
    run_service(site.service.settings, site.traffic(), greet, site.close, site.service)


def _greet(catalogue: Path, url: str) -> None:
    print(
        f"A simulated site is live. Its profiles will be here in a few seconds:\n\n"
        f"  Dashboard  {url}/\n"
        f"  API        {url}/docs\n"
        f"  Catalogue  {catalogue}\n\n"
        "A quarter of its visitors are held out, and the others respond to the lists they get.\n"
        "A crowd is about to arrive. It gets a profile within a minute, and loses it again once\n"
        "it has left the demo's 15-minute window. Ctrl-C stops.\n",
        flush=True,
    )
