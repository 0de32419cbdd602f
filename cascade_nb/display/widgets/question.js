// This runs when a question is drawn, with `this` inside it. It keeps the question in sight, and
// gives it the focus if the one before was answered by keyboard.
const COLLAPSED_OUTPUT = ".jp-OutputPlaceholder .jp-Placeholder-content";
let question, cell;

// An output that was collapsed before the question came is off the page, with no way to its cell.
// That cell is among the running ones that are collapsed. They are opened once, and not for ever.
let hasSearched = false;
const openRunningCells = () => {
  hasSearched = true;
  for (const one of document.querySelectorAll(".jp-CodeCell"))
    if (one.querySelector(".jp-InputPrompt")?.textContent.includes("*"))
      one.querySelector(COLLAPSED_OUTPUT)?.click();
};

const reveal = () => {
  // The nearest heading that shows is the one under which a hidden cell is collapsed.
  let heading = cell;
  while (heading?.classList.contains("lm-mod-hidden")) heading = heading.previousElementSibling;
  const collapsed = heading === cell ? COLLAPSED_OUTPUT : ".jp-showHiddenCellsButton";
  const opener = heading?.querySelector(collapsed);
  opener?.click();
  if (opener) setTimeout(scroll, 200);
};

// Under Run All the cell may be far off screen. Unlike taking the focus, this steals no keys.
const scroll = () => question.scrollIntoView({ block: "nearest" });

const takeFocus = () => {
  const slot = question.parentNode;
  const same = [...question.querySelectorAll("button")].find(b => b.textContent === slot.pressed);
  const holder = document.activeElement;
  if (!same || !(holder === question || holder.contains(question))) return;
  // The buttons are disabled at first, so the question holds the focus until they are ready.
  question.tabIndex = -1;
  (same.disabled ? question : same).focus({ preventScroll: true });
  if (!same.disabled) slot.pressed = null;
};

const noteKey = event => {
  if (event.key !== "Enter" && event.key !== " ") return;
  // A key that is held down, or pressed too early, answers nothing.
  if (event.repeat || event.target === question) return event.preventDefault();
  const slot = question.parentNode;
  slot.pressed = event.target.textContent;
  document.addEventListener("pointerdown", () => (slot.pressed = null), { once: true });
};

const timer = setInterval(() => {
  const isOffPage = this.closest(".jp-OutputArea") && !this.closest(".jp-Cell");
  if (isOffPage && !cell && !hasSearched) openRunningCells();
  if (!this.closest(".cascade-nb-board")) return question && clearInterval(timer);
  if (!question) {
    question = this.closest(".cascade-nb-question");
    question.addEventListener("keydown", noteKey);
    scroll();
  }
  cell ??= question.closest(".jp-Cell");
  reveal();
  takeFocus();
}, 200);
