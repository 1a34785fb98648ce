"""Reading what MLflow holds."""

from mlflow import MlflowClient


def runs_at(uri, experiment="giant-dist"):
    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def runs_in(folder):
    return runs_at(f"sqlite:///{folder}/mlflow.db")


def statuses_in(folder):
    return [run.info.status for run in runs_in(folder)[1]]
