name: qnnlint
description: Lint ONNX models for Qualcomm Snapdragon, with annotations, a job summary and code scanning alerts
branding:
  icon: cpu
  color: green

inputs:
  paths:
    description: Models or folders, one to a line. No wildcards
    default: .
  target:
    description: qnn-htp, qnn-gpu or both, separated by spaces. The default is the configuration's
    default: ""
  soc:
    description: Chips, separated by spaces. The default is the configuration's
    default: ""
  args:
    description: Further flags. Quotes keep words together; nothing is expanded
    default: ""
  upload-sarif:
    description: Whether to upload to code scanning, which needs the permission security-events write, and in a private repository a licence
    default: "true"
  category:
    description: Keeps apart the uploads of several uses in one workflow
    default: qnnlint
  extras:
    description: Extras to install, such as runtime for --runtime-check
    default: ""
  python-version:
    description: The Python that runs qnnlint. The job's own is left alone
    default: "3.12"

outputs:
  exit-code:
    description: 0 for a pass, 1 for findings, 2 if something could not be checked
    value: ${{ steps.lint.outputs.exit-code }}
  sarif-file:
    description: The SARIF report
    value: ${{ steps.lint.outputs.sarif-file }}
  html-file:
    description: The HTML report
    value: ${{ steps.lint.outputs.html-file }}

# Every expression reaches a script through `env`, so that no input is ever read as shell code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install qnnlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        # setup-python's Linux builds find their libpython unaided only in /opt/hostedtoolcache.
        export LD_LIBRARY_PATH=${PYTHON%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        environment=$(mktemp -d "$RUNNER_TEMP/qnnlint-env.XXXXXX")
        "$PYTHON" -m venv "$environment"
        scripts=$environment/bin
        [ -d "$scripts" ] || scripts=$environment/Scripts
        cd "$GITHUB_ACTION_PATH"
        "$scripts/python" -m pip install --quiet --disable-pip-version-check ".${EXTRAS:+[$EXTRAS]}"
        echo "command=$scripts/qnnlint" >> "$GITHUB_OUTPUT"

    - id: lint
      name: Lint
      shell: bash
      env:
        QNNLINT: ${{ steps.install.outputs.command }}
        LIBRARIES: ${{ steps.install.outputs.libraries }}
        PATHS: ${{ inputs.paths }}
        TARGETS: ${{ inputs.target }}
        SOCS: ${{ inputs.soc }}
        ARGS: ${{ inputs.args }}
        CATEGORY: ${{ inputs.category }}
      run: |
        set -o noglob
        reports=$(mktemp -d "$RUNNER_TEMP/qnnlint.XXXXXX")
        words=("--sarif-category=$CATEGORY" --report=github=- "--report=markdown=$reports/summary.md"
          "--report=sarif=$reports/qnnlint.sarif" "--report=html=$reports/qnnlint.html")
        for target in $TARGETS; do words+=("--target=$target"); done
        for soc in $SOCS; do words+=("--soc=$soc"); done

        # xargs splits words as a shell does, and expands nothing.
        flags=$(xargs printf '%s\n' <<< "$ARGS") || {
          echo "::error title=qnnlint::the input args has an unclosed quote"
          exit 2
        }
        while IFS= read -r flag; do
          if [ -n "$flag" ]; then words+=("$flag"); fi
        done <<< "$flags"
        words+=(--)
        while read -r path; do
          if [ -n "$path" ]; then words+=("$path"); fi
        done <<< "$PATHS"

        code=0
        LD_LIBRARY_PATH=$LIBRARIES "$QNNLINT" "${words[@]}" || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        if [ -f "$reports/qnnlint.html" ]; then # bad usage leaves no report
          cat "$reports/summary.md" >> "$GITHUB_STEP_SUMMARY"
          echo "sarif-file=$reports/qnnlint.sarif" >> "$GITHUB_OUTPUT"
          echo "html-file=$reports/qnnlint.html" >> "$GITHUB_OUTPUT"
        fi

    # Not after an incomplete run, which would close the alerts of the models that it could not read.
    - id: upload
      name: Upload to code scanning
      if: inputs.upload-sarif == 'true' && steps.lint.outputs.sarif-file != '' && steps.lint.outputs.exit-code != '2'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.lint.outputs.sarif-file }}
        # The upload hashes every file that a result names and that it finds here, only to keep our fingerprint.
        # In .git it finds no model, and can still ask git for the commit.
        checkout_path: ${{ github.workspace }}/.git

    - id: verdict
      name: Fail on findings
      shell: bash
      env:
        CODE: ${{ steps.lint.outputs.exit-code }}
      run: exit "$CODE"
