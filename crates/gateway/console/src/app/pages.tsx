// Which page each address shows, and what a token needs for it.

import {
  Activity,
  Bell,
  BellOff,
  Cable,
  CircleHelp,
  Compass,
  FileX,
  History as HistoryIcon,
  ScrollText,
  Server,
  SquarePen,
  Waves,
  Zap,
} from "lucide-preact";
import type { ComponentType } from "preact";
import type { Right } from "../api/session";
import { AlertPage } from "../pages/Alert";
import { Alerts } from "../pages/Alerts";
import { Audit } from "../pages/Audit";
import { Connectors, SinkPage } from "../pages/Connectors";
import { Editor } from "../pages/Editor";
import { History } from "../pages/History";
import { Members } from "../pages/Members";
import { Overview } from "../pages/Overview";
import { Rejects } from "../pages/Rejects";
import { RulePage } from "../pages/Rule";
import { Silences } from "../pages/Silences";
import { Start } from "../pages/Start";
import { StreamPage } from "../pages/Stream";
import { Streams } from "../pages/Streams";
import { Triggers } from "../pages/Triggers";
import { Why } from "../pages/Why";

export interface Page {
  path: string;
  title: string;
  group: string;
  Icon: typeof Bell;
  needs: Right[];
  List: ComponentType<{ name?: undefined }>;
  /** For an address with a name after the path. */
  One?: ComponentType<{ name: string }>;
}

// prettier-ignore
export const PAGES: Page[] = [
  { path: "", title: "Overview", group: "", Icon: Activity, needs: ["apply"], List: Overview },
  { path: "alerts", title: "Alerts", group: "Investigate", Icon: Bell, needs: ["subscribe"], List: Alerts, One: AlertPage },
  { path: "why", title: "Why no alert?", group: "Investigate", Icon: CircleHelp, needs: ["apply", "subscribe"], List: Why },
  { path: "rejects", title: "Rejects", group: "Investigate", Icon: FileX, needs: ["subscribe"], List: Rejects },
  { path: "silences", title: "Silences", group: "Investigate", Icon: BellOff, needs: ["apply"], List: Silences },
  { path: "triggers", title: "Triggers", group: "Write rules", Icon: Zap, needs: ["apply"], List: Triggers, One: RulePage },
  { path: "streams", title: "Streams", group: "Write rules", Icon: Waves, needs: ["apply"], List: Streams, One: StreamPage },
  { path: "editor", title: "Editor", group: "Write rules", Icon: SquarePen, needs: ["apply"], List: Editor, One: Editor },
  { path: "history", title: "History", group: "Write rules", Icon: HistoryIcon, needs: ["apply"], List: History },
  { path: "start", title: "Get started", group: "Write rules", Icon: Compass, needs: ["apply", "send", "subscribe"], List: Start },
  { path: "members", title: "Members", group: "Operate", Icon: Server, needs: ["apply"], List: Members },
  { path: "sinks", title: "Sinks and sources", group: "Operate", Icon: Cable, needs: ["apply"], List: Connectors, One: SinkPage },
  { path: "audit", title: "Audit", group: "Operate", Icon: ScrollText, needs: ["admin"], List: Audit },
];
