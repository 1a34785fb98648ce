"""The `giant-dist` command. Each subcommand imports what it needs only when it runs."""

from giant_dist.cli.evaluate import evaluate
from giant_dist.cli.explain import explain
from giant_dist.cli.forget import forget
from giant_dist.cli.predict import predict
from giant_dist.cli.publish import publish
from giant_dist.cli.recommend import recommend
from giant_dist.cli.report import report
from giant_dist.cli.run import run
from giant_dist.cli.serve import serve
from giant_dist.cli.similar import similar
from giant_dist.cli.ui import ui
from giant_dist.console import new_app, run_app
from ray_jobs.compare import compare
from ray_jobs.doctor import doctor
from ray_jobs.train import train
from ray_jobs.tune import tune
from spark_jobs.preprocess import preprocess
from spark_jobs.synthesize import synthesize

app = new_app()
app.info.help = "Train explainable recommenders from reviews."
for command in (
    run,
    preprocess,
    synthesize,
    train,
    tune,
    compare,
    evaluate,
    recommend,
    similar,
    explain,
    predict,
    report,
    serve,
    publish,
    forget,
    ui,
    doctor,
):
    app.command()(command)


def main() -> None:
    run_app(app)
