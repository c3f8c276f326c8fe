// Conveniences only: every screen works without this.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
document.documentElement.classList.add("scripted");

function closeMenus(except) {
  for (const menu of all("details.menu[open]")) if (!menu.contains(except)) menu.open = false;
}
document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("focusin", (event) => closeMenus(event.target));

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector("details.menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    document.getElementById("q")?.select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all("a.row-link");
    const at = rows.findIndex((link) => link.closest("tr").contains(document.activeElement));
    rows[Math.max(at + (event.key === "j" ? 1 : -1), 0)]?.focus();
  }
});

for (const field of all(".menu input[type=search]")) {
  const options = all("a[data-value]", field.closest(".menu"));
  field.addEventListener("input", () => {
    for (const option of options) {
      option.hidden = !option.dataset.value.toLowerCase().includes(field.value.toLowerCase());
    }
  });
  field.form.addEventListener("submit", (event) => {
    const left = options.filter((option) => !option.hidden);
    if (field.value && left.length === 1) {
      event.preventDefault();
      left[0].click();
    }
  });
}

document.getElementById("tick-all")?.addEventListener("change", (event) => {
  for (const box of all("input[name=problem]")) box.checked = event.target.checked;
});

// Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the link opens the text.
for (const link of navigator.clipboard ? all("a[data-copy]") : []) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    navigator.clipboard.writeText(link.dataset.copy).then(
      () => (link.textContent = "Copied"),
      () => (location.href = link.href),
    );
  });
}

// Behind a proxy that passes no headers on, only the browser knows the address that works.
for (const guess of all("[data-origin]")) guess.textContent = location.origin;
