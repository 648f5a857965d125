"""Records what ran, in MLflow and Prefect. Nothing here can change a result, so no code hash covers it."""
