import { useState } from "preact/hooks";
import { signIn } from "../api/session";
import { Card, Field, Notice } from "../ui/basics";

/** From what people paste: the token, the token in any quotes, its line, or its whole file. */
function tokenIn(pasted: string): string {
  const quotedValue = /token\s*=\s*["'“”„‘’]([^"'“”„‘’]*)/.exec(pasted)?.[1];
  return (quotedValue ?? pasted).replace(/^[\s"'“”„‘’]*(Bearer\s+)?|[\s"'“”„‘’]+$/g, "");
}

export function SignIn({ refusal }: { refusal?: string }) {
  const [pasted, setPasted] = useState("");
  const [mistake, setMistake] = useState<string>();
  function submit(event: Event) {
    event.preventDefault();
    const text = tokenIn(pasted);
    const [stray] = /[^\x21-\x7e]/u.exec(text) ?? [];
    setMistake(stray && `A token has no “${stray}”. Copy it again from its file.`);
    if (!stray) signIn(text);
  }
  const problem = mistake ?? (refusal && `That token is not accepted: ${refusal}`);
  return (
    <main class="alone">
      <h1 class="brand">
        <img src="console/icon.svg" alt="" /> epzilla
      </h1>
      <Card title="Sign in">
        <form class="stack" onSubmit={submit}>
          <Field label="Token" hint="The value of `token` in a file from `epzilla keys`. Only this tab keeps it.">
            <input
              type="password"
              required
              autoFocus
              value={pasted}
              onInput={(it) => setPasted(it.currentTarget.value)}
            />
          </Field>
          {problem && <Notice tone="bad">{problem}</Notice>}
          <button class="primary">Sign in</button>
        </form>
      </Card>
    </main>
  );
}
