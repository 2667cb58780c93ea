// Filters a section's rows by their text and their `data-words`. The address holds the filter, so Back keeps it.
(() => {
  const MOST_MATCHES = 200;
  const queryOf = (address) => new URL(address).searchParams.get("q") ?? "";

  // A trial's own link back leads to the same matches as the browser's does.
  const back = document.querySelector("main > a.back");
  if (back && document.referrer.startsWith(`${location.origin}/`) && queryOf(document.referrer)) {
    back.href = `${document.referrer}#trials`;
    back.textContent = "← Back to the matches";
  }

  const filter = document.querySelector(".filter");
  if (!filter) return;
  const [input, output] = ["input", "output"].map((name) => filter.querySelector(name));
  const section = filter.closest("section");
  const [matches, stretches] = [".matches", ".stretches"].map((name) => section.querySelector(name));
  const textOf = (row) => [...[...row.cells].map((cell) => cell.textContent), row.dataset.words].join(" ").toLowerCase();
  let rows;

  // A run's trials are in folded stretches, so its matches are copied to a table of their own.
  function copyMatches(found, isFiltered) {
    const shown = isFiltered ? found.slice(0, MOST_MATCHES) : [];
    matches.querySelector("tbody").replaceChildren(...shown.map((row) => row.cloneNode(true)));
    matches.hidden = !shown.length;
    stretches.hidden = isFiltered;
  }

  function apply() {
    rows ??= [...(stretches ?? section).querySelectorAll("tbody tr")].map((row) => [row, textOf(row)]);
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter(([, text]) => words.every((word) => text.includes(word))).map(([row]) => row);
    let tally = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    if (matches) {
      copyMatches(found, words.length > 0);
      if (found.length > MOST_MATCHES) tally += `; the worst ${MOST_MATCHES} are shown`;
    } else {
      const kept = new Set(found);
      for (const [row] of rows) row.hidden = !kept.has(row);
    }
    output.value = words.length ? tally : "";
  }

  input.addEventListener("input", () => {
    apply();
    const address = new URL(location);
    if (input.value) address.searchParams.set("q", input.value);
    else address.searchParams.delete("q");
    history.replaceState(null, "", address);
  });
  filter.hidden = false;
  input.value = queryOf(location);
  if (input.value) apply();
})();
