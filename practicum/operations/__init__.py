"""What surrounds the stages: change detection, the Prefect server and MLflow lineage."""
