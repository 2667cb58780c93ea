// Conveniences only: every page works without them.
(() => {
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
