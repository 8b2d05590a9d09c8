; Runs tables of kernel calls without returning to Python, and shares long calls among threads.
;
; A call is four words: routine, words, units, and units per chunk (0 to run it alone).
; The board is words too: 0 owner's lock, 1 the call on offer, 8 chunks left, 16 chunks done.
; "Chunks left" is a range, front in the low half and back in the high. The owner takes from the
; front and helpers from the back, so that a core tends to meet the data that is in its cache.

define internal i1 @take_chunk(ptr %board, i1 %from_back, ptr %scratch) {
entry:
  %left_at = getelementptr i64, ptr %board, i64 8
  br label %try
try:
  %left = load atomic i64, ptr %left_at acquire, align 8
  %front = and i64 %left, 4294967295
  %back = lshr i64 %left, 32
  %any = icmp ult i64 %front, %back
  br i1 %any, label %claim, label %none
claim:
  %change = select i1 %from_back, i64 -4294967296, i64 1
  %rest = add i64 %left, %change
  %swap = cmpxchg ptr %left_at, i64 %left, i64 %rest acq_rel acquire
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %work, label %try
work:
  ; The call is read after the claim: it cannot change until this chunk is done.
  %call_at = getelementptr i64, ptr %board, i64 1
  %call = load ptr, ptr %call_at
  %fields = load { ptr, ptr, i64, i64 }, ptr %call
  %kernel = extractvalue { ptr, ptr, i64, i64 } %fields, 0
  %words = extractvalue { ptr, ptr, i64, i64 } %fields, 1
  %units = extractvalue { ptr, ptr, i64, i64 } %fields, 2
  %chunk = extractvalue { ptr, ptr, i64, i64 } %fields, 3
  %last = sub i64 %back, 1
  %number = select i1 %from_back, i64 %last, i64 %front
  %begin = mul i64 %number, %chunk
  %full = add i64 %begin, %chunk
  %end = call i64 @llvm.umin.i64(i64 %full, i64 %units)
  call void %kernel(ptr %words, i64 %begin, i64 %end, ptr %scratch)
  %done_at = getelementptr i64, ptr %board, i64 16
  atomicrmw add ptr %done_at, i64 1 release
  ret i1 true
none:
  ret i1 false
}

define internal void @share(ptr %board, ptr %call, i64 %chunks, ptr %scratch) {
entry:
  %call_at = getelementptr i64, ptr %board, i64 1
  %left_at = getelementptr i64, ptr %board, i64 8
  %done_at = getelementptr i64, ptr %board, i64 16
  store ptr %call, ptr %call_at
  store atomic i64 0, ptr %done_at monotonic, align 8
  %range = shl i64 %chunks, 32
  store atomic i64 %range, ptr %left_at release, align 8
  br label %work
work:
  %took = call i1 @take_chunk(ptr %board, i1 false, ptr %scratch)
  br i1 %took, label %work, label %wait
wait:
  PAUSE
  %done = load atomic i64, ptr %done_at acquire, align 8
  %all = icmp eq i64 %done, %chunks
  br i1 %all, label %finish, label %wait
finish:
  store atomic i64 0, ptr %board release, align 8
  ret void
}

; With a table, run its `count` calls. Without, help until `count` polls in a row find nothing.
define void @routine(ptr %board, ptr %table, i64 %count, ptr %scratch) {
entry:
  %is_helper = icmp eq ptr %table, null
  br i1 %is_helper, label %poll, label %start
start:
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %finish, label %next
poll:
  %idle = phi i64 [0, %entry], [%idle_now, %poll]
  PAUSE
  %took = call i1 @take_chunk(ptr %board, i1 true, ptr %scratch)
  %idler = add i64 %idle, 1
  %idle_now = select i1 %took, i64 0, i64 %idler
  %patient = icmp ult i64 %idle_now, %count
  br i1 %patient, label %poll, label %finish
next:
  %position = phi i64 [0, %start], [%following, %step]
  %call = getelementptr { ptr, ptr, i64, i64 }, ptr %table, i64 %position
  %fields = load { ptr, ptr, i64, i64 }, ptr %call
  %kernel = extractvalue { ptr, ptr, i64, i64 } %fields, 0
  %words = extractvalue { ptr, ptr, i64, i64 } %fields, 1
  %units = extractvalue { ptr, ptr, i64, i64 } %fields, 2
  %chunk = extractvalue { ptr, ptr, i64, i64 } %fields, 3
  %is_short = icmp eq i64 %chunk, 0
  br i1 %is_short, label %alone, label %lock
lock:
  %swap = cmpxchg ptr %board, i64 0, i64 1 acquire monotonic
  %owned = extractvalue { i64, i1 } %swap, 1
  br i1 %owned, label %together, label %alone
together:
  %last = sub i64 %units, 1
  %whole = udiv i64 %last, %chunk
  %chunks = add i64 %whole, 1
  call void @share(ptr %board, ptr %call, i64 %chunks, ptr %scratch)
  br label %step
alone:
  call void %kernel(ptr %words, i64 0, i64 %units, ptr %scratch)
  br label %step
step:
  %following = add i64 %position, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %finish
finish:
  ret void
}

declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.x86.sse2.pause()
declare void @llvm.aarch64.hint(i32)
