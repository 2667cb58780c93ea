// Follows real jobs. Only parts of the page change, so a browser agent keeps its tools and a person their typing.
(() => {
  const waiting = document.querySelector("#waiting");
  const fetched = async (address) => new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");

  // A new card goes last, and none is taken away while a person is at the cards, so no button moves under the pointer.
  async function followProposals() {
    const open = (await (await fetch("waiting.json")).json()).map((id) => `proposal-${id}`);
    const isInUse = waiting.matches(":hover, :focus-within");
    for (const card of waiting.querySelectorAll("form")) {
      if (open.includes(card.getAttribute("id"))) continue;
      if (isInUse) close(card);
      else card.remove();
    }
    if (open.every((id) => document.getElementById(id))) return;
    for (const card of (await fetched("waiting.html")).querySelectorAll("form")) {
      if (!document.getElementById(card.getAttribute("id"))) waiting.append(card);
    }
  }

  function close(card) {
    const heading = card.querySelector("h2");
    heading.style.minHeight = `${heading.getBoundingClientRect().height}px`; // the shorter badge may save a line
    card.classList.replace("warning", "misled");
    card.querySelector(".badge").textContent = "closed";
    for (const button of card.querySelectorAll("button")) button.disabled = true;
  }

  // A page's one part with `data-live` is read again from that address, for as long as it keeps the attribute.
  let lastRead = document.querySelector("[data-live]")?.outerHTML;
  async function followLivePart() {
    const part = document.querySelector("[data-live]");
    if (!part) return;
    const fresh = (await fetched(part.dataset.live)).getElementById(part.id);
    if (!fresh || fresh.outerHTML === lastRead) return;
    lastRead = fresh.outerHTML;
    const focused = part.querySelector("a:focus")?.href;
    part.replaceWith(fresh);
    [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  }

  const refresh = () => Promise.allSettled([followProposals(), followLivePart()]); // `tripup view` may have stopped
  const again = () => setTimeout(() => refresh().then(again), 1500);
  again();
})();
