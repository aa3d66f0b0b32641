# Copy this to .github/workflows/retrain.yaml. It retrains every month on Vertex, and shows the gate's summary.
# It assumes that the repository holds modelyard and your job.yaml, and has the variables that it reads.
name: retrain
on:
  workflow_dispatch:
  schedule:
    - cron: "0 18 1 * *"

permissions:
  contents: read
  id-token: write

jobs:
  retrain:
    runs-on: ubuntu-latest
    env:
      # A runner starts empty, so the registry must be a lasting one.
      MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
      MODELYARD_PROJECT: ${{ vars.PROJECT }}
      MODELYARD_REGION: ${{ vars.REGION }}
      MODELYARD_BUCKET: ${{ vars.BUCKET }}
      MODELYARD_SERVICE_ACCOUNT: ${{ vars.SERVICE_ACCOUNT }}
      MODELYARD_IMAGE: ${{ vars.TRAINING_IMAGE }}
      MODELYARD_SERVING_IMAGE: ${{ vars.SERVING_IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt '.[vertex]'
      - uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.SERVICE_ACCOUNT }}
      - name: Train, evaluate and gate
        run: modelyard run job.yaml --on vertex --json --require-promotion > result.json
      - name: Show the verdict
        if: always()
        run: |
          if [ -s result.json ]; then
            cat "$(jq -r .summary result.json)" >> "$GITHUB_STEP_SUMMARY"
          fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: .modelyard/outputs
          include-hidden-files: true
