// WebMCP: a browser agent may read the catalog and propose a rescue. Only a person decides, so no tool does.
(() => {
  const text = (description) => ({ type: "string", description });
  const reading = { readOnlyHint: true, untrustedContentHint: true }; // results quote agents, models and tools
  const tools = [
    {
      name: "read_catalog",
      description: "List tripup's latest runs, what fails, regressed or was fixed in the latest build, and the real jobs with their alternates.",
      inputSchema: { type: "object", properties: { run: text("A run whose failures to list instead") } },
      annotations: reading,
    },
    {
      name: "inspect_failure",
      description: "Give the findings and the timeline of one trial, or of one real job.",
      inputSchema: {
        type: "object",
        properties: {
          id: text("A trial's or a job's id"),
          run: text("The trial's run; by default, the latest that has it"),
          index: { type: "integer", description: "With `run`: the trial's index, to choose a sample or a model" },
        },
        required: ["id"],
      },
      annotations: reading,
    },
    {
      name: "propose_rescue",
      description: "Propose that an unfinished job switch to one of its alternates. A person must then approve it.",
      inputSchema: {
        type: "object",
        properties: {
          id: text("The job; by default, the latest"),
          alternate: text("The name of one of the job's alternates"),
          reason: text("Why, for the person who decides"),
        },
        required: ["alternate", "reason"],
      },
    },
  ];
  for (const tool of tools) {
    const execute = async (input) =>
      (await fetch(`tools/${tool.name}`, { method: "POST", body: JSON.stringify(input ?? {}) })).json();
    document.modelContext?.registerTool({ ...tool, execute });
  }
})();
