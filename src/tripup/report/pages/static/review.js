// Keeps the reviewer's name from one gray case to the next, for as long as the tab is open.
(() => {
  const name = document.querySelector("input[data-remembered]");
  if (!name) return;
  name.value ||= sessionStorage.getItem("reviewer") ?? "";
  name.addEventListener("input", () => sessionStorage.setItem("reviewer", name.value));
})();
