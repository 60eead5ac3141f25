import type { RefCallback } from "preact";

/**
 * A `ref` for an element with `tabIndex={-1}`. It takes the focus when the control inside it that
 * had the focus is removed, so that the keyboard neither starts over nor lands on another button.
 */
export const keepsFocus: RefCallback<HTMLElement> = (container) => {
  if (!container) return;
  let focused: Node | undefined;
  container.addEventListener("focusin", (event) => {
    focused = event.target as Node;
  });
  const observer = new MutationObserver(() => {
    if (!focused || focused.isConnected) return;
    focused = undefined;
    if (document.activeElement === document.body) container.focus({ preventScroll: true });
  });
  observer.observe(container, { childList: true, subtree: true });
  return () => observer.disconnect();
};
