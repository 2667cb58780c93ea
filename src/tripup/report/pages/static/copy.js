// Puts a copy button beside each command: any <code> that starts with "tripup ", whenever it is added to the page.
(() => {
  function copy(code, button) {
    getSelection().selectAllChildren(code);
    // Unlike navigator.clipboard, this also works on a report that a CI server gives out over plain HTTP.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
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
