name: tripup
description: Break an AI agent's model and tools at known points, and fail the job on what is new or worse.
branding:
  icon: alert-triangle
  color: red

inputs:
  command:
    description: The agent's command, such as `python agent.py "Refund A1001."`. Leave it out to use tripup.toml.
    default: ""
  options:
    description: More options for `tripup run`, split as a shell would split them but never expanded.
    default: --model replay
  quick:
    description: "`auto` adds --quick to a pull request's run if it calls the real model. `true` always does, and `false` never."
    default: auto
  merge:
    description: A pattern such as `shards/*/report.json`. If set, these reports are merged, and no agent is run.
    default: ""
  working-directory:
    description: Where tripup.toml, the recordings and the accepted failures are.
    default: .
  artifact:
    description: The name under which the reports are uploaded. Empty uploads nothing.
    default: tripup
  comment:
    description: "`true` keeps one comment on the pull request up to date. It needs `pull-requests: write`."
    default: "false"
  annotate:
    description: "`true` marks each new problem at its line in the pull request. It needs no permission."
    default: "true"
  gate:
    description: "`false` lets failing and inconclusive trials pass, as in a shard whose merge is the gate."
    default: "true"

outputs:
  exit-code:
    description: 0 all pass, 1 some trial fails, 2 bad usage or set-up, 3 some trial is inconclusive.
    value: ${{ steps.run.outputs.exit-code }}
  reports:
    description: The folder that holds report.json, report.html, report.md, report.sarif and junit.xml.
    value: ${{ steps.run.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        update-environment: false # the agent keeps its own Python

    - id: libpython
      name: Find libpython
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # This Python looks for its library where it was built, and a container has the tool cache elsewhere. The agent
        # inherits the path, so it is extended only if need be, and at its end.
        if ! "$PYTHON" -c '' 2>/dev/null; then
          echo "path=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$(dirname "$(dirname "$PYTHON")")/lib" >> "$GITHUB_OUTPUT"
        fi

    - name: Install tripup
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        LIBPYTHON_PATH: ${{ steps.libpython.outputs.path }}
      run: |
        if [ -n "$LIBPYTHON_PATH" ]; then export LD_LIBRARY_PATH="$LIBPYTHON_PATH"; fi
        "$PYTHON" -m venv "$RUNNER_TEMP/tripup"
        "$RUNNER_TEMP/tripup/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[postgres]"

    - name: Allow the sandbox
      if: runner.os == 'Linux' && inputs.merge == ''
      shell: bash
      env:
        RUNNER_KIND: ${{ runner.environment }}
      run: |
        # Ubuntu 24.04 denies unprivileged user namespaces their rights. A self-hosted runner outlives the job, so
        # its settings are left to its owner.
        setting=kernel.apparmor_restrict_unprivileged_userns
        [ "$(sysctl -n "$setting" 2>/dev/null)" = 1 ] || exit 0
        if [ "$RUNNER_KIND" != github-hosted ] || ! sudo -n sysctl -q -w "$setting=0"; then
          echo "::warning::tripup will run in the portable mode. For the full sandbox: sudo sysctl -w $setting=0"
        fi

    - id: run
      name: Run tripup
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_QUICK: ${{ inputs.quick }}
        INPUT_MERGE: ${{ inputs.merge }}
        LIBPYTHON_PATH: ${{ steps.libpython.outputs.path }}
      run: |
        if [ -n "$LIBPYTHON_PATH" ]; then export LD_LIBRARY_PATH="$LIBPYTHON_PATH"; fi
        bin="$RUNNER_TEMP/tripup/bin"
        reports=$(mktemp -d "$RUNNER_TEMP/tripup-reports.XXXXXX")
        code=0
        "$bin/python" -I - "$bin/tripup" "$reports" <<'PYTHON' || code=$?
        import argparse, glob, os, shlex, sys

        tripup, reports = sys.argv[1:]
        names = {"json": "report.json", "html": "report.html", "markdown": "report.md", "junit": "junit.xml"}
        names["sarif"] = "report.sarif"
        outputs = [f"--{kind}={reports}/{name}" for kind, name in names.items()]
        try:
            options, command = (shlex.split(os.environ.pop(name)) for name in ("INPUT_OPTIONS", "INPUT_COMMAND"))
        except ValueError as error:
            print(f"tripup: cannot split `command` or `options`: {error}.", file=sys.stderr)
            sys.exit(2)
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--model", default="live")
        parser.add_argument("--exhaustive", action="store_true")
        chosen, _ = parser.parse_known_args(options)
        is_live_check = chosen.model == "live" and os.environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request")
        quick = os.environ.pop("INPUT_QUICK", "auto")
        if quick == "true" or (quick == "auto" and is_live_check and not chosen.exhaustive):
            options.append("--quick")
        if pattern := os.environ.pop("INPUT_MERGE"):
            words = ["merge", *outputs, "--", *(sorted(glob.glob(pattern, recursive=True)) or [pattern])]
        else:
            words = ["run", *outputs, *options, *(["--", *command] if command else [])]
        os.execv(tripup, [tripup, *words])
        PYTHON
        if [ -f "$reports/report.md" ]; then
          cat "$reports/report.md" >> "$GITHUB_STEP_SUMMARY"
        elif [ "$code" = 1 ]; then
          code=2 # it died before any verdict, which no setting may let pass
        fi
        printf 'exit-code=%s\nreports=%s\n' "$code" "$reports" >> "$GITHUB_OUTPUT"

    - name: Annotate the code
      if: inputs.annotate == 'true' && steps.run.outputs.exit-code == '1'
      shell: bash
      env:
        REPORTS: ${{ steps.run.outputs.reports }}
        GATE: ${{ inputs.gate }}
        LIBPYTHON_PATH: ${{ steps.libpython.outputs.path }}
      run: |
        if [ -n "$LIBPYTHON_PATH" ]; then export LD_LIBRARY_PATH="$LIBPYTHON_PATH"; fi
        "$RUNNER_TEMP/tripup/bin/python" -I -X utf8 - <<'PYTHON'
        import json, os, re
        from urllib.parse import quote, unquote

        def escaped(text, special):
            return re.sub(f"[%\r\n{special}]", lambda found: quote(found[0]), str(text))

        with open(os.path.join(os.environ["REPORTS"], "report.sarif")) as file:
            results = json.load(file)["runs"][0]["results"]
        level = "warning" if os.environ["GATE"] == "false" else "error"
        for result in results:
            if result["level"] != "error" or result["suppressions"]:
                continue
            keys = {"title": f"tripup: {result['ruleId']}"}
            for location in result["locations"]:
                keys["file"] = unquote(location["physicalLocation"]["artifactLocation"]["uri"])
                if "region" in location["physicalLocation"]:
                    keys["line"] = location["physicalLocation"]["region"]["startLine"]
            properties = ",".join(f"{name}={escaped(value, ':,')}" for name, value in keys.items())
            print(f"::{level} {properties}::{escaped(result['message']['text'], '')}")
        PYTHON

    - if: inputs.artifact != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.reports }}
        if-no-files-found: ignore

    - name: Comment on the pull request
      if: inputs.comment == 'true' && github.event.pull_request && steps.run.outputs.exit-code != '2'
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        REPORTS: ${{ steps.run.outputs.reports }}
      run: |
        ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("## tripup:"))) | .id'
        issues="repos/$GITHUB_REPOSITORY/issues"
        id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1) || id=""
        if [ -n "$id" ]; then target=(--method PATCH "$issues/comments/$id"); else target=("$issues/$NUMBER/comments"); fi
        gh api --silent "${target[@]}" --field "body=@$REPORTS/report.md" ||
          echo "::warning::tripup could not comment. A pull request from a fork has no right to."

    - name: Apply the gate
      shell: bash
      env:
        CODE: ${{ steps.run.outputs.exit-code }}
        GATE: ${{ inputs.gate }}
      run: |
        if [ "$GATE" = false ] && { [ "$CODE" = 1 ] || [ "$CODE" = 3 ]; }; then exit 0; fi
        exit "$CODE"
