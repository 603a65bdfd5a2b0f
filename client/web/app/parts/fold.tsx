import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./icon.js";

interface Props {
  summary: ComponentChildren;
  /** Called only while it is open, so a long log costs only what is read. */
  children(): ComponentChildren;
}

export function Fold({ summary, children }: Props): VNode {
  const [open, setOpen] = useState(false);
  return (
    <details class="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        {summary}
      </summary>
      {open && <div class="folded">{children()}</div>}
    </details>
  );
}
