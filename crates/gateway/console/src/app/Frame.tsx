// What is around every page: the navigation, the health, the theme and who is signed in.

import { LogOut, Menu, Moon, Sun } from "lucide-preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { signOut, useSession } from "../api/session";
import { link, scrolled, useAddress } from "../lib/address";
import { useStore } from "../lib/store";
import { dark, toggleTheme } from "../lib/theme";
import { Heading, Notice } from "../ui/basics";
import { Connection, Health } from "./Connection";
import { type Page, PAGES } from "./pages";

export function Frame() {
  const { path, entry } = useAddress();
  const [{ name, owner, may }, isDark] = [useSession(), useStore(dark)];
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const allowed = PAGES.filter((page) => may(...page.needs));
  const page = (path[0] ? undefined : allowed[0]) ?? PAGES.find((it) => it.path === path[0]);
  const place = path.join("/");

  useLayoutEffect(() => {
    setMenuOpen(false);
    // Charts have their height only by the next frame.
    const frame = requestAnimationFrame(() => scrollTo(0, scrolled.get(entry) ?? 0));
    return () => cancelAnimationFrame(frame);
  }, [entry]);
  useLayoutEffect(() => {
    if (scrolled.size) main.current?.focus({ preventScroll: true });
  }, [place]);

  return (
    <div class="frame">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <header>
        <button
          class="quiet menu"
          aria-label="Menu"
          aria-expanded={isMenuOpen}
          onClick={() => setMenuOpen(!isMenuOpen)}
        >
          <Menu />
        </button>
        <a class="brand" href={link("")} aria-label="epzilla">
          <img src="console/icon.svg" alt="" /> <span>epzilla</span>
        </a>
        <Health />
        <button class="quiet last" aria-label={isDark ? "Light theme" : "Dark theme"} onClick={toggleTheme}>
          {isDark ? <Sun /> : <Moon />}
        </button>
        {name && (
          <button class="quiet" aria-label={`Sign out ${name}`} onClick={() => signOut(name)}>
            <LogOut /> <span class="wide-only">Sign out {owner && owner !== name ? `${name} (${owner})` : name}</span>
          </button>
        )}
      </header>
      <nav class={isMenuOpen ? "open" : ""} onClick={() => setMenuOpen(false)}>
        {[...Map.groupBy(allowed, (it) => it.group)].map(([group, pages]) => (
          <div key={group}>
            {group && <p>{group}</p>}
            {pages.map((it) => (
              <a key={it.path} href={link(it.path)} aria-current={it === page && "page"}>
                <it.Icon /> {it.title}
              </a>
            ))}
          </div>
        ))}
      </nav>
      <main ref={main} tabIndex={-1}>
        <Connection />
        <Content key={place} page={page} name={path[1]} />
      </main>
    </div>
  );
}

function Content({ page, name }: { page?: Page; name?: string }) {
  const session = useSession();
  const [error] = useErrorBoundary() as [Error | undefined, unknown];
  let problem: string | undefined;
  if (!page) problem = "There is no page at this address.";
  else if (error) problem = `This page has failed, which is a bug: ${error.message}`;
  else if (session.may(...page.needs)) return name && page.One ? <page.One name={name} /> : <page.List />;
  else problem = `This page needs a token with ${page.needs.join(" and ")}. Yours has ${session.rights.join(" and ")}.`;
  return (
    <>
      <Heading title={page?.title ?? "Not found"} />
      <Notice tone="warn">{problem}</Notice>
    </>
  );
}
