// Puts a copy button beside each command: any <code> that starts with "tripup ", whenever it is added to the page.
(() => {
  async function copy(code, button) {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page that came over plain HTTP may not use the clipboard
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  function addButtons() {
    for (const code of document.querySelectorAll("code:not(.command > code)")) {
      if (!code.textContent.startsWith("tripup ")) continue;
      const command = Object.assign(document.createElement("span"), { className: "command" });
      const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
      button.ariaLabel = `Copy ${code.textContent}`;
      button.ariaLive = "polite";
      button.addEventListener("click", () => copy(code, button));
      code.replaceWith(command);
      command.append(code, button);
    }
  }

  addButtons();
  new MutationObserver(addButtons).observe(document.body, { childList: true, subtree: true });
})();
