// Shows a proposal as soon as it is made. Only that part of the page is replaced, so a browser agent keeps its tools.
(() => {
  const shown = () => [...document.querySelectorAll("#waiting input[name=id]")].map((field) => field.value).join();
  const fetched = async (address) => new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");

  async function refresh() {
    if ((await (await fetch("waiting.json")).json()).join() !== shown()) {
      const fresh = (await fetched("runs.html")).querySelector("#waiting");
      for (const card of fresh.querySelectorAll("form")) {
        const known = document.getElementById(card.getAttribute("id"));
        if (known) card.elements.by.value = known.elements.by.value;
      }
      document.querySelector("#waiting").replaceChildren(...fresh.children);
    }
    const job = document.querySelector("#job[data-running]");
    if (job) job.replaceWith((await fetched(location.href)).querySelector("#job"));
  }

  const again = () => setTimeout(() => refresh().catch(() => {}).then(again), 1500); // `tripup view` may have stopped
  again();
})();
