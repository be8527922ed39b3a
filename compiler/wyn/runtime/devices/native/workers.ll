; How the threads of the `native` device run a list of commands.
;
; The caller's thread leads: it goes through the commands, and opens each one of several chunks to
; the helpers. It never waits for a helper to arrive, only for those inside to leave.
;
; A failed check raises `stop` to the rank of its chunk, the complement of its number. Later chunks
; then end, while earlier ones go on and may replace the failure with their own. So the failure that
; is reported does not depend on the threads. Ctrl-C raises `stop` above all ranks.

; `workers.py` mirrors these three.
; 0 kernel, 1 chunks, 2 grid, 3 workgroup size, 4 how many operands, 5 operands, 6 constants.
; An operand is the number of an address, or -1 for the constants.
%command = type {ptr, i64, [3 x i64], i64, i64, ptr, ptr}
; 0 pool, 1 stack, 2 number, 3 rank, 4 how many chunks of its share have been claimed.
%worker = type {ptr, ptr, i64, i64, i64, [11 x i64]}
; 0 workers, 1 how many of them, 2 addresses, 3 the running command, 4 its bindings, 5 stop, 6 lock,
; 7 the failure, 8 the exception that a signal's handler raised, 9 when to look for signals next,
; 10 the clock, 11 whether a call is running, 13 how many commands have been opened, 14 whether one
; is open, 16 how many helpers are inside it.
%pool = type {ptr, i64, ptr, ptr, ptr, i64, i64, [6 x i32], ptr, i64, i64, i64, [8 x i64], i64, i64, [8 x i64], i64}

declare ptr @memcpy(ptr, ptr, i64)
declare i32 @clock_gettime(i32, ptr)
declare i32 @usleep(i32)
declare i32 @sched_yield()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)

define internal i64 @microseconds(ptr %pool) {
  %time = alloca [2 x i64]
  %clock.at = getelementptr %pool, ptr %pool, i32 0, i32 10
  %clock = load i32, ptr %clock.at
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %rest.at = getelementptr i64, ptr %time, i32 1
  %seconds = load i64, ptr %time
  %rest = load i64, ptr %rest.at
  %whole = mul i64 %seconds, 1000000
  %part = udiv i64 %rest, 1000
  %now = add i64 %whole, %part
  ret i64 %now
}

; Whether a worker must stop. Every 50 ms, the leader lets Python handle its signals.
define i1 @wyn.poll(ptr %worker) {
  %pool = load ptr, ptr %worker
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %number.at = getelementptr %worker, ptr %worker, i32 0, i32 2
  %number = load i64, ptr %number.at
  %before = load atomic i64, ptr %stop.at monotonic, align 8
  %leads = icmp eq i64 %number, 0
  %goes.on = icmp ne i64 %before, -1
  %looks = and i1 %leads, %goes.on
  br i1 %looks, label %time, label %answer
time:
  %due.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  %due = load i64, ptr %due.at
  %now = call i64 @microseconds(ptr %pool)
  %is.due = icmp sgt i64 %now, %due
  br i1 %is.due, label %signals, label %answer
signals:
  %next = add i64 %now, 50000
  store i64 %next, ptr %due.at
  %state = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  br i1 %raised, label %keep, label %release
keep:
  %exception.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %exception = load ptr, ptr %exception.at
  %value = getelementptr ptr, ptr %exception, i32 1
  %traceback = getelementptr ptr, ptr %exception, i32 2
  call void @PyErr_Fetch(ptr %exception, ptr %value, ptr %traceback)
  store atomic i64 -1, ptr %stop.at seq_cst, align 8
  br label %release
release:
  call void @PyGILState_Release(i32 %state)
  br label %answer
answer:
  %rank.at = getelementptr %worker, ptr %worker, i32 0, i32 3
  %rank = load i64, ptr %rank.at
  %stop = load atomic i64, ptr %stop.at monotonic, align 8
  %must = icmp uge i64 %stop, %rank
  ret i1 %must
}

define void @wyn.fail(ptr %worker, i32 %site, i32 %a, i32 %b, i32 %c) {
  %pool = load ptr, ptr %worker
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %lock = getelementptr %pool, ptr %pool, i32 0, i32 6
  %rank.at = getelementptr %worker, ptr %worker, i32 0, i32 3
  %rank = load i64, ptr %rank.at
  br label %acquire
acquire:
  %held = atomicrmw xchg ptr %lock, i64 1 acquire
  %is.held = icmp ne i64 %held, 0
  br i1 %is.held, label %acquire, label %compare
compare:
  %stop = atomicrmw umax ptr %stop.at, i64 %rank seq_cst
  %is.first = icmp ult i64 %stop, %rank
  br i1 %is.first, label %record, label %release
record:
  %with.site = insertvalue [5 x i32] [i32 1, i32 0, i32 0, i32 0, i32 0], i32 %site, 1
  %with.a = insertvalue [5 x i32] %with.site, i32 %a, 2
  %with.b = insertvalue [5 x i32] %with.a, i32 %b, 3
  %failure = insertvalue [5 x i32] %with.b, i32 %c, 4
  %failure.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  store [5 x i32] %failure, ptr %failure.at
  br label %release
release:
  store atomic i64 0, ptr %lock release, align 8
  ret void
}

; A kernel that copies. It binds a source, a target, and their offsets, a size and that of a chunk.
define i1 @wyn.move(ptr %worker, ptr %stack, ptr %bound, ptr %grid, i32 %x, i32 %y, i32 %z, i32 %local) {
  %bindings = load [3 x ptr], ptr %bound
  %source = extractvalue [3 x ptr] %bindings, 0
  %target = extractvalue [3 x ptr] %bindings, 1
  %constants = extractvalue [3 x ptr] %bindings, 2
  %words = load [4 x i64], ptr %constants
  %source.offset = extractvalue [4 x i64] %words, 0
  %target.offset = extractvalue [4 x i64] %words, 1
  %size = extractvalue [4 x i64] %words, 2
  %piece = extractvalue [4 x i64] %words, 3
  %number = zext i32 %x to i64
  %start = mul i64 %number, %piece
  %left = sub i64 %size, %start
  %count = call i64 @llvm.umin(i64 %left, i64 %piece)
  %source.start = add i64 %source.offset, %start
  %target.start = add i64 %target.offset, %start
  %from = getelementptr i8, ptr %source, i64 %source.start
  %to = getelementptr i8, ptr %target, i64 %target.start
  call ptr @memcpy(ptr %to, ptr %from, i64 %count)
  ret i1 false
}

; Runs a chunk's share of the grid's invocations, in order. Gives whether to stop.
define internal i1 @chunk(ptr %worker, ptr %pool, ptr %running, i64 %chunk) {
start:
  %command = load %command, ptr %running
  %kernel = extractvalue %command %command, 0
  %chunks = extractvalue %command %command, 1
  %across = extractvalue %command %command, 2, 0
  %down = extractvalue %command %command, 2, 1
  %deep = extractvalue %command %command, 2, 2
  %size = extractvalue %command %command, 3
  %grid = getelementptr %command, ptr %running, i32 0, i32 2
  %bound.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %bound = load ptr, ptr %bound.at
  %stack.at = getelementptr %worker, ptr %worker, i32 0, i32 1
  %stack = load ptr, ptr %stack.at
  %rank.at = getelementptr %worker, ptr %worker, i32 0, i32 3
  %rank = sub i64 -2, %chunk
  store i64 %rank, ptr %rank.at
  %plane = mul i64 %across, %down
  %groups = mul i64 %plane, %deep
  %invocations = mul i64 %groups, %size
  %each = udiv i64 %invocations, %chunks
  %first = mul i64 %chunk, %each
  %end = add i64 %first, %each
  br label %invocation
invocation:
  %number = phi i64 [%first, %start], [%next, %advance]
  %local = urem i64 %number, %size
  %is.due = icmp eq i64 %local, 0
  br i1 %is.due, label %poll, label %call
poll:
  %must = call i1 @wyn.poll(ptr %worker)
  br i1 %must, label %stop, label %call
call:
  %group = udiv i64 %number, %size
  %x = urem i64 %group, %across
  %row = udiv i64 %group, %across
  %y = urem i64 %row, %down
  %z = udiv i64 %row, %down
  %x.word = trunc i64 %x to i32
  %y.word = trunc i64 %y to i32
  %z.word = trunc i64 %z to i32
  %local.word = trunc i64 %local to i32
  %stops = call i1 %kernel(ptr %worker, ptr %stack, ptr %bound, ptr %grid, i32 %x.word, i32 %y.word, i32 %z.word, i32 %local.word)
  br i1 %stops, label %stop, label %advance
advance:
  %next = add i64 %number, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %invocation, label %done
done:
  ret i1 false
stop:
  ret i1 true
}

; Claims chunks until there are none: first of its own share, which was in its cache in the last
; command too, and then of each other worker's. After a stop it leaves the rest of that share.
define internal void @share(ptr %worker, ptr %pool) {
start:
  %workers = load ptr, ptr %pool
  %count.at = getelementptr %pool, ptr %pool, i32 0, i32 1
  %count = load i64, ptr %count.at
  %running.at = getelementptr %pool, ptr %pool, i32 0, i32 3
  %running = load ptr, ptr %running.at
  %chunks.at = getelementptr %command, ptr %running, i32 0, i32 1
  %chunks = load i64, ptr %chunks.at
  %own.at = getelementptr %worker, ptr %worker, i32 0, i32 2
  %own = load i64, ptr %own.at
  %last = sub i64 %chunks, 1
  %least = udiv i64 %last, %count
  %each = add i64 %least, 1
  %is.wanted = icmp ult i64 %own, %count
  br i1 %is.wanted, label %claim, label %done
claim:
  %victim = phi i64 [%own, %start], [%victim, %run], [%other, %move]
  %claimed.at = getelementptr %worker, ptr %workers, i64 %victim, i32 4
  %claimed = atomicrmw add ptr %claimed.at, i64 1 monotonic
  %first = mul i64 %victim, %each
  %chunk = add i64 %first, %claimed
  %in.share = icmp ult i64 %claimed, %each
  %in.grid = icmp ult i64 %chunk, %chunks
  %exists = and i1 %in.share, %in.grid
  br i1 %exists, label %run, label %move
run:
  %stops = call i1 @chunk(ptr %worker, ptr %pool, ptr %running, i64 %chunk)
  br i1 %stops, label %move, label %claim
move:
  %after = add i64 %victim, 1
  %other = urem i64 %after, %count
  %is.round = icmp eq i64 %other, %own
  br i1 %is.round, label %done, label %claim
done:
  ret void
}

; A helper's life, from being woken until it has found nothing to do for a millisecond. While a
; call is running it stays, and naps.
define void @wyn.help(ptr %worker) {
start:
  %pool = load ptr, ptr %worker
  %busy.at = getelementptr %pool, ptr %pool, i32 0, i32 11
  %opened.at = getelementptr %pool, ptr %pool, i32 0, i32 13
  %open.at = getelementptr %pool, ptr %pool, i32 0, i32 14
  %inside = getelementptr %pool, ptr %pool, i32 0, i32 16
  br label %idle
idle:
  %seen = phi i64 [-1, %start], [%opened, %leave]
  %since = call i64 @microseconds(ptr %pool)
  br label %look
look:
  %opened = load atomic i64, ptr %opened.at acquire, align 8
  %is.new = icmp ne i64 %opened, %seen
  br i1 %is.new, label %enter, label %wait
wait:
  %now = call i64 @microseconds(ptr %pool)
  %waited = sub i64 %now, %since
  %is.keen = icmp slt i64 %waited, 20
  br i1 %is.keen, label %look, label %yield
yield:
  call i32 @sched_yield()
  %is.patient = icmp slt i64 %waited, 1000
  br i1 %is.patient, label %look, label %tire
tire:
  %busy = load atomic i64, ptr %busy.at monotonic, align 8
  %is.busy = icmp ne i64 %busy, 0
  br i1 %is.busy, label %nap, label %done
nap:
  call i32 @usleep(i32 100)
  br label %look
enter:
  atomicrmw add ptr %inside, i64 1 seq_cst
  %open = load atomic i64, ptr %open.at seq_cst, align 8
  %is.open = icmp ne i64 %open, 0
  br i1 %is.open, label %work, label %leave
work:
  call void @share(ptr %worker, ptr %pool)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  br label %idle
done:
  ret void
}

define internal void @bind(ptr %pool, ptr %running) {
start:
  %command = load %command, ptr %running
  %count = extractvalue %command %command, 4
  %operands = extractvalue %command %command, 5
  %constants = extractvalue %command %command, 6
  %addresses.at = getelementptr %pool, ptr %pool, i32 0, i32 2
  %addresses = load ptr, ptr %addresses.at
  %bound.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %bound = load ptr, ptr %bound.at
  br label %test
test:
  %number = phi i64 [0, %start], [%next, %each]
  %more = icmp ult i64 %number, %count
  br i1 %more, label %each, label %done
each:
  %operand.at = getelementptr i64, ptr %operands, i64 %number
  %operand = load i64, ptr %operand.at
  %is.constants = icmp slt i64 %operand, 0
  %position = select i1 %is.constants, i64 0, i64 %operand
  %address.at = getelementptr ptr, ptr %addresses, i64 %position
  %address = load ptr, ptr %address.at
  %binding = select i1 %is.constants, ptr %constants, ptr %address
  %binding.at = getelementptr ptr, ptr %bound, i64 %number
  store ptr %binding, ptr %binding.at
  %next = add i64 %number, 1
  br label %test
done:
  ret void
}

define internal void @together(ptr %leader, ptr %pool, i64 %count) {
start:
  %opened.at = getelementptr %pool, ptr %pool, i32 0, i32 13
  %open.at = getelementptr %pool, ptr %pool, i32 0, i32 14
  %inside.at = getelementptr %pool, ptr %pool, i32 0, i32 16
  br label %reset
reset:
  %number = phi i64 [0, %start], [%next, %reset]
  %claimed.at = getelementptr %worker, ptr %leader, i64 %number, i32 4
  store i64 0, ptr %claimed.at
  %next = add i64 %number, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %reset, label %open
open:
  store atomic i64 1, ptr %open.at seq_cst, align 8
  atomicrmw add ptr %opened.at, i64 1 seq_cst
  call void @share(ptr %leader, ptr %pool)
  store atomic i64 0, ptr %open.at seq_cst, align 8
  br label %look
look:
  %looks = phi i64 [0, %open], [%again, %wait], [%again, %yield]
  %inside = load atomic i64, ptr %inside.at seq_cst, align 8
  %is.empty = icmp eq i64 %inside, 0
  br i1 %is.empty, label %done, label %wait
wait:
  call i1 @wyn.poll(ptr %leader)
  %again = add i64 %looks, 1
  %is.keen = icmp ult i64 %looks, 1000
  br i1 %is.keen, label %look, label %yield
yield:
  call i32 @sched_yield()
  br label %look
done:
  ret void
}

; Runs some commands on so many workers, and gives `stop`.
define i64 @wyn.lead(ptr %pool, ptr %commands, i64 %length, ptr %addresses, i64 %count) {
start:
  %leader = load ptr, ptr %pool
  %count.at = getelementptr %pool, ptr %pool, i32 0, i32 1
  %addresses.at = getelementptr %pool, ptr %pool, i32 0, i32 2
  %running.at = getelementptr %pool, ptr %pool, i32 0, i32 3
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %due.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  %busy.at = getelementptr %pool, ptr %pool, i32 0, i32 11
  store i64 %count, ptr %count.at
  store ptr %addresses, ptr %addresses.at
  store i64 0, ptr %stop.at
  %now = call i64 @microseconds(ptr %pool)
  %due = add i64 %now, 50000
  store i64 %due, ptr %due.at
  %helpers = sub i64 %count, 1
  store atomic i64 %helpers, ptr %busy.at monotonic, align 8
  br label %test
test:
  %number = phi i64 [0, %start], [%next, %alone], [%next, %shared]
  %stop = load atomic i64, ptr %stop.at seq_cst, align 8
  %is.well = icmp eq i64 %stop, 0
  %is.left = icmp ult i64 %number, %length
  %goes.on = and i1 %is.well, %is.left
  br i1 %goes.on, label %each, label %done
each:
  %next = add i64 %number, 1
  %running = getelementptr %command, ptr %commands, i64 %number
  store ptr %running, ptr %running.at
  call void @bind(ptr %pool, ptr %running)
  %chunks.at = getelementptr %command, ptr %running, i32 0, i32 1
  %chunks = load i64, ptr %chunks.at
  %is.one = icmp eq i64 %chunks, 1
  br i1 %is.one, label %alone, label %shared
alone:
  call i1 @chunk(ptr %leader, ptr %pool, ptr %running, i64 0)
  br label %test
shared:
  call void @together(ptr %leader, ptr %pool, i64 %count)
  br label %test
done:
  store atomic i64 0, ptr %busy.at monotonic, align 8
  ret i64 %stop
}
