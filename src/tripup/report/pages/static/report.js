// Conveniences only: every page works without them.
(() => {
  const MOST_MATCHES = 200;
  const filter = document.querySelector(".filter");
  if (filter) {
    const [matches, stretches] = [".matches", ".stretches"].map((name) => document.querySelector(name));
    let rows;
    filter.hidden = false;
    filter.addEventListener("input", ({ target }) => {
      const textOf = (row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      rows ??= [...stretches.querySelectorAll("tbody tr")].map((row) => [row, textOf(row)]);
      const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
      const found = words.length ? rows.filter(([, text]) => words.every((word) => text.includes(word))) : [];
      const shown = found.slice(0, MOST_MATCHES).map(([row]) => row.cloneNode(true));
      matches.querySelector("tbody").replaceChildren(...shown);
      matches.hidden = !found.length;
      stretches.hidden = words.length > 0;
      const cut = found.length > shown.length ? `; the worst ${shown.length} are shown` : "";
      const tally = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}${cut}`;
      filter.querySelector("output").value = words.length ? tally : "";
    });
  }

  // Escape closes a trial, and the keyboard goes back to the link that opened it.
  let opener;
  const isOpen = () => document.querySelector(".sheet:target");
  addEventListener("click", ({ target }) => (opener = target.closest('a[href^="#trial-"]') ?? opener));
  addEventListener("keydown", ({ key }) => key === "Escape" && isOpen() && (location.hash = "/"));
  addEventListener("hashchange", () => {
    if (opener && !isOpen()) {
      opener.focus({ preventScroll: true });
      opener = undefined;
    }
  });
})();
