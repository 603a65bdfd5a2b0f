const SAVED = "coppice-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(SAVED) ?? "";
}

/** Switching back returns to following the system. */
export function switchTheme(): void {
  const opposite = system.matches ? "light" : "dark";
  if (localStorage.getItem(SAVED) === opposite) localStorage.removeItem(SAVED);
  else localStorage.setItem(SAVED, opposite);
  applyTheme();
}
