// Made from /openapi.json by `UPDATE=1 npm test`.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Act: {
            /** @description The command, such as `apply`. */
            action: string;
            /** @description For people. Its wording may change. */
            detail: string;
            /**
             * Format: int64
             * @description It grows from act to act, with gaps.
             */
            number: number;
            time: string;
            /** @description The holder's name. There is none in a system without credentials. */
            token?: string | null;
        };
        Acts: {
            acts: components["schemas"]["Act"][];
        };
        AlertReport: {
            /** @description As `epzilla tail` prints it. */
            alert: Record<string, never>;
            /** @description One for each sink that takes it, but for other owners' sinks if the token has an owner. */
            deliveries: components["schemas"]["Delivery"][];
            owner: string;
            /** @description Whether a late event has disproved it. */
            withdrawn: boolean;
        };
        Answer: {
            /** @description Whether there are more than `limit`, or than fit 16 MiB. */
            more: boolean;
            /** @description What the history lacks. */
            notes: string[];
            reject_messages: string[];
            /**
             * Format: int64
             * @description On how many rows the query has failed, and why on the first few.
             */
            rejects: number;
            /** @description Each as `epzilla query` prints it. */
            rows: Record<string, never>[];
            /** @description Whether the history is too short, so that rows may be missing or wrong. */
            short_history: boolean;
            warnings: string[];
        };
        Applied: {
            definitions: components["schemas"]["Outcome"][];
            dry_run: boolean;
            /**
             * Format: int64
             * @description Its number in the history, if it has changed something.
             */
            edition?: number | null;
            /** @description For `if_unchanged`. */
            fingerprint: string;
            /** @description How many table rows are removed because the SQL no longer inserts them. */
            retracted_rows: number;
            /** @description How many `INSERT` and `DELETE` statements ran. */
            table_changes: number;
            warnings: string[];
        };
        Bucket: {
            /** Format: int64 */
            count: number;
            start: string;
        };
        Change: {
            after?: string | null;
            before?: string | null;
            diff: string;
            effect: string;
            kind: string;
            name: string;
            /** @description `true` if it was paused, and `false` if it was resumed. */
            paused?: boolean | null;
        };
        Checked: {
            /** @description Whether it compiles and ends with a bare `SELECT`, so that it can be queried and not applied. */
            is_query: boolean;
            /** @description The errors or, if there are none, the warnings. */
            remarks: components["schemas"]["Remark"][];
        };
        Checkpoint: {
            /** Format: int64 */
            position: number;
            time: string;
        };
        Cluster: {
            /** Format: int32 */
            load_index?: number | null;
            name: string;
        };
        Column: {
            name: string;
            /** @description As SQL spells it. */
            type: string;
        };
        /** @description A sink, or a stream or table that has a source. */
        Connector: {
            /**
             * Format: int64
             * @description The alerts that a sink has delivered, a stream's events, or the messages that a table has read.
             */
            count: number;
            error?: string | null;
            /**
             * Format: int64
             * @description In a row.
             */
            failures: number;
            name: string;
            /** Format: int64 */
            refused: number;
            /** Format: int64 */
            silenced: number;
            /** @description `running`, `failing`, or `waiting` for a leader. */
            state: string;
            type: string;
            /**
             * Format: int64
             * @description Of a sink: the alerts that it has read and not delivered yet, those that silences have kept from it, and the
             *     refused ones that are set aside.
             */
            waiting: number;
        };
        Counts: {
            /** @description By event time, the earliest first. Empty ones are left out, and so are rejects and alerts without a time. */
            buckets: components["schemas"]["Bucket"][];
            /** @description Whether it has stopped before the end of the alert log. */
            more: boolean;
            /** @description The `from` that counts what follows. */
            next: string;
            /**
             * Format: int64
             * @description The length of a bucket.
             */
            step_seconds: number;
            /** Format: int64 */
            total: number;
            /** @description The 100 with the most, the first of them at the front. */
            triggers: components["schemas"]["Share"][];
        };
        /** @description All but `alerts` are left out unless they have something to say. */
        Decision: {
            /** @description Each as `epzilla tail` prints it, without an id or a cursor. */
            alerts: Record<string, never>[];
            /** @description Of the triggers and views that fail on the event. */
            errors?: string[];
            /** @description The event is before its stream's watermark, and was judged as if it were at it. */
            late?: boolean;
            stored?: components["schemas"]["Receipt"] | null;
            /** @description The triggers that could not answer in time. */
            undecided?: string[];
            /** @description With `view`: that view's first row for the event, or `null`. */
            view?: Record<string, never> | null;
            /** @description All its rows, if there are several. */
            view_rows?: Record<string, never>[];
        };
        Definition: {
            /** @description Only if they were asked for. */
            columns?: components["schemas"]["Column"][] | null;
            /** @description `stream`, `table`, `view`, `trigger`, `function` or `sink`. */
            kind: string;
            name: string;
            owner: string;
            reads: string[];
            /** @description Of a table that was asked for by name, for its owner: the statements that fill it along with its declaration. */
            rows_sql?: string | null;
            /** @description Of a view or trigger: the first name in its set. */
            set?: string | null;
            /** @description Those that a trigger names, with commas between. */
            sink?: string | null;
            sql: string;
            stratum?: number | null;
            /** @description Of a stream: the column that has the `WATERMARK`. */
            time_column?: string | null;
        };
        Definitions: {
            definitions: components["schemas"]["Definition"][];
            /** @description Whether there are more than `limit`. */
            more: boolean;
        };
        Delivery: {
            /** @description The receiver's, while it is `refused`, for a token that also has `apply`. */
            explanation?: string | null;
            sink: string;
            state: components["schemas"]["DeliveryState"];
        };
        /** @enum {string} */
        DeliveryState: "waiting" | "delivered" | "silenced" | "refused" | "discarded" | "needless" | "unknown";
        Explanation: {
            /** @description For people, as `epzilla why` prints them. */
            lines: string[];
            /** @description The events and deadlines that those name. */
            moments: components["schemas"]["Moment"][];
            /** @description Of the trigger's version that it is about. */
            sql?: string | null;
        };
        History: {
            revisions: components["schemas"]["Revision"][];
        };
        Inferred: {
            columns: components["schemas"]["Column"][];
            /** @description What had to be guessed, was left out, or will be rejected. */
            doubts: string[];
            /** @description The first column that measures something, and a value that it reaches in some record. */
            measure?: string | null;
            /** @description One that is taken gets a number, so that applying the SQL replaces nothing. */
            name: string;
            /** Format: int64 */
            records: number;
            /** @description A `CREATE STREAM`. */
            sql: string;
            /** Format: double */
            threshold?: number | null;
            /** @description The column that has the `WATERMARK`. */
            time_column?: string | null;
        };
        /** @description A node's. All but `threads` and `table_bytes` are in percent. */
        Load: {
            /** Format: int32 */
            busy: number;
            /** Format: int32 */
            cpu: number;
            /** Format: int32 */
            lag: number;
            /** Format: int32 */
            memory: number;
            /** Format: int32 */
            network: number;
            /**
             * Format: int32
             * @description Of the memory that its shards' state may take.
             */
            state: number;
            /** Format: int64 */
            table_bytes: number;
            /** Format: int32 */
            threads: number;
        };
        Member: {
            address?: string | null;
            /** Format: int32 */
            clients?: number | null;
            cluster?: string | null;
            data?: string | null;
            draining: boolean;
            http?: string | null;
            id: string;
            /** Format: int64 */
            lag?: number | null;
            leader: boolean;
            load?: components["schemas"]["Load"] | null;
            /** Format: int32 */
            pid?: number | null;
            release?: string | null;
            /**
             * Format: int32
             * @description In a row, each within a minute of the start before.
             */
            restarts: number;
            /** @description `nameserver`, `dispatcher`, `node` or `accumulator`. */
            role: string;
            /** @description `live`, `spare` or `down`. */
            state: string;
        };
        MemberChange: {
            /** @description `down`, `back` as the same process, or `restarted`. */
            change: string;
            member: string;
            time: string;
        };
        Moment: {
            /** @description An index into `lines`. */
            line: number;
            /** @description An event's columns, unless they take over 4 KiB. */
            record?: Record<string, never> | null;
            /** @description Such as `event`, `witness`, `joined with`, `deadline`, or a pattern's variable. */
            role: string;
            stream?: string | null;
            time?: string | null;
        };
        Move: {
            reason: string;
            time: string;
            what: string;
        };
        /** @description It keeps the alerts that meet all its conditions from every sink. */
        NewSilence: {
            columns?: Record<string, never>;
            /**
             * @description A length, such as `2h`.
             * @default null
             */
            for: string | null;
            /**
             * @description A time. The default is now.
             * @default null
             */
            from: string | null;
            labels?: Record<string, never>;
            /** @default null */
            owner: string | null;
            /** @default  */
            reason: string;
            /**
             * @description Any of them.
             * @default []
             */
            triggers: string[];
            /**
             * @description A time, in place of `for`.
             * @default null
             */
            until: string | null;
        };
        Outcome: {
            /** @description What it reads that has changed, if its own text has not. */
            because_of?: string | null;
            /** @description The event time after which that makes no difference. */
            complete_at?: string | null;
            /** @description A unified one of its SQL. Only the first 200 that change have one, in a dry run that has asked for it. */
            diff?: string | null;
            /**
             * Format: int64
             * @description What a dropped trigger takes along: open windows and deadlines, and events that wait for the watermark.
             */
            discarded_deadlines?: number | null;
            /** Format: int64 */
            discarded_events?: number | null;
            /** @description `created`, `replaced`, `updated`, `unchanged` or `dropped`. */
            effect: string;
            kind: string;
            /** @description Whether it reaches further back than the events that it can be given. */
            lacks_history: boolean;
            loses_state: boolean;
            name: string;
            paused: boolean;
            resumes_at?: string | null;
            /** @description Where a new or replaced view or trigger gets its state: `kept`, `log` or `nothing`. */
            state_from?: string | null;
        };
        Page: {
            /** @description Each as `epzilla tail` prints it. */
            alerts: Record<string, never>[];
            /** @description The triggers that were too far behind to wait for, if any. */
            behind?: string[];
            /** @description Whether the page ends before all that had been accepted when it was asked for. */
            more: boolean;
            /** @description The `from` of the next page. It is `null` only after the oldest alert, with `order=newest`. */
            next?: string | null;
        };
        Problem: {
            /** @description The cause, for people. Its wording may change. */
            error: string;
        };
        Rates: {
            samples: components["schemas"]["Sample"][];
        };
        Receipt: {
            /**
             * Format: int64
             * @description How many events are stored and were not rejected.
             */
            accepted: number;
            /**
             * Format: int64
             * @description Those of them that came behind the watermark, and are evaluated all the same.
             */
            late: number;
            /** Format: int64 */
            rejected: number;
            /** @description The first 1,000. */
            rejects: components["schemas"]["Reject"][];
            /** @description About columns that triggers read and that have stopped arriving, and triggers that a backfill cannot serve. */
            warnings?: string[];
        };
        Refused: {
            /** @description As `epzilla tail` prints it. */
            alert: Record<string, never>;
            /** @description The `after` that lists those that follow. */
            cursor: string;
            /** @description The receiver's. */
            explanation: string;
            id: string;
            refused_at: string;
        };
        RefusedPage: {
            refused: components["schemas"]["Refused"][];
        };
        Reject: {
            /**
             * Format: int64
             * @description In a JSON array, the record's number.
             */
            line: number;
            message: string;
            /** @description `malformed`, `late` or `future`. */
            reason: string;
            record: unknown;
        };
        Remark: {
            /** Format: int32 */
            end?: number | null;
            help?: string | null;
            is_error: boolean;
            message: string;
            /**
             * Format: int32
             * @description In bytes of the SQL as UTF-8. Both are `null` if it is about something else, such as a live reader.
             */
            start?: number | null;
        };
        Revision: {
            changes: components["schemas"]["Change"][];
            /** Format: int64 */
            edition: number;
            owner: string;
            time: string;
            /** @description Without credentials there is none. */
            token?: string | null;
            /** @description How many more changes there are. Ask for those by name. */
            unlisted: number;
        };
        /** @description A value is `null` if this dispatcher could not tell. */
        Sample: {
            /**
             * Format: double
             * @description Only its owner's, if the token has one.
             */
            alerts_a_second?: number | null;
            /**
             * Format: double
             * @description As in the status.
             */
            behind_seconds?: number | null;
            /** Format: double */
            events_a_second?: number | null;
            time: string;
        };
        Shard: {
            /** Format: double */
            behind_seconds?: number | null;
            /**
             * Format: int64
             * @description In percent of a thread.
             */
            busy?: number | null;
            cluster?: string | null;
            id: string;
            /** Format: int64 */
            lag?: number | null;
            leaving: string[];
            missing_replicas: number;
            nodes: string[];
            /** @description The first and the last. If it has several stages, those of the first. */
            slots: number[];
            /** @description Empty unless its sets have several. */
            stages: components["schemas"]["StageSlots"][];
            /**
             * Format: int64
             * @description An estimate.
             */
            state_bytes?: number | null;
            trigger_count: number;
            /** @description Those that the status lists, and how many it has in all. */
            triggers: string[];
        };
        Share: {
            /** Format: int64 */
            count: number;
            name: string;
        };
        Silence: {
            columns: {
                [key: string]: string;
            };
            from: string;
            id: string;
            labels: {
                [key: string]: string;
            };
            owner?: string | null;
            reason: string;
            triggers: string[];
            until: string;
        };
        Silences: {
            silences: components["schemas"]["Silence"][];
        };
        StageSlots: {
            /** @description The first and the last. */
            slots: number[];
            /** Format: int32 */
            stage: number;
        };
        Status: {
            answered_by: string;
            /**
             * Format: double
             * @description How long the oldest event has waited whose alerts are not stored yet.
             */
            behind_seconds?: number | null;
            bottlenecks: string[];
            checkpoint?: components["schemas"]["Checkpoint"] | null;
            clusters: components["schemas"]["Cluster"][];
            /** @description `healthy`, `degraded` or `unavailable`. */
            health: string;
            /** @description Of the first dispatcher that is live. */
            http?: string | null;
            majority: boolean;
            /** @description The oldest first. */
            member_changes: components["schemas"]["MemberChange"][];
            members: components["schemas"]["Member"][];
            moves: components["schemas"]["Move"][];
            name: string;
            /** Format: int64 */
            position: number;
            problems: string[];
            producers_held_back: boolean;
            /** @description Those of the members that are up. There are several during a rolling upgrade. */
            releases: string[];
            shards: components["schemas"]["Shard"][];
            sinks: components["schemas"]["Connector"][];
            sources: components["schemas"]["Connector"][];
            streams: components["schemas"]["Stream"][];
            system?: string | null;
            /** @description Also of those that `offset` and `limit` leave out. */
            trigger_count: number;
            triggers: components["schemas"]["Trigger"][];
        };
        Stream: {
            /** Format: int64 */
            events: number;
            /**
             * Format: int64
             * @description The events that were late and accepted, and those of them that are not evaluated yet.
             */
            late: number;
            /** Format: int64 */
            late_waiting: number;
            name: string;
            /** Format: int64 */
            rejects: number;
            /**
             * Format: double
             * @description The delay that would have made 99.9% of its recent events punctual.
             */
            suggested_delay_seconds?: number | null;
            watermark?: string | null;
        };
        Token: {
            expires?: string | null;
            /** @description There is none in a system without credentials. */
            name?: string | null;
            owner?: string | null;
            /** @description Those of `send`, `tables`, `subscribe`, `apply` and `admin` that it has, also as part of another. */
            rights: string[];
        };
        Trigger: {
            /** Format: int64 */
            alerts: number;
            /**
             * Format: double
             * @description In the background: how long the oldest event has waited for its alerts.
             */
            behind_seconds?: number | null;
            /**
             * Format: int64
             * @description About how much of a thread it keeps busy, in percent.
             */
            busy: number;
            /** @description The event time after which that makes no difference. */
            complete_at?: string | null;
            /** @description The time of day at which a silence would bring that about. Without one, only an event can. */
            expected_at?: string | null;
            /** @description The stream whose watermark it waits for. */
            held_by?: string | null;
            /** @description Whether it reaches further back than the events that it has seen. */
            lacks_history: boolean;
            name: string;
            owner: string;
            quarantined: boolean;
            /** Format: int64 */
            rejects: number;
            /** @description When its pause ends by itself. */
            resumes_at?: string | null;
            shard: string;
            /** @description `running`, `warming`, `paused`, in the `background`, `suspended` until there is memory, or `stopped` for good. */
            state: string;
            /**
             * Format: int64
             * @description An estimate.
             */
            state_bytes: number;
            /** Format: int64 */
            state_keys: number;
            /** Format: int64 */
            state_rows: number;
            /** @description The event time that this watermark must pass for its first waiting row or deadline. */
            waits_until?: string | null;
            /**
             * Format: int64
             * @description While its state is built from the log: how much of that is done, in percent.
             */
            warmed?: number | null;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
