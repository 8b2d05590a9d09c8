; A Python function, of the kind METH_FASTCALL, that calls the routine whose address is its `self`.
;
; It takes four arguments. An int is passed as its value, and any other object as its address.

@PyLong_Type = external global i8

define ptr @routine(ptr %self, ptr %arguments, i64 %count) {
  %target = call ptr @PyLong_AsVoidPtr(ptr %self)
  %a = call ptr @word(ptr %arguments, i64 0)
  %b = call ptr @word(ptr %arguments, i64 1)
  %c = call ptr @word(ptr %arguments, i64 2)
  %d = call ptr @word(ptr %arguments, i64 3)
  br i1 $is_test, label %test, label %work
test:
  %holds = call zeroext i1 %target(ptr %a, ptr %b, ptr %c, ptr %d)
  br label %done
work:
  %thread = call ptr @PyEval_SaveThread()
  call void %target(ptr %a, ptr %b, ptr %c, ptr %d)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %done
done:
  %answer = phi i1 [%holds, %test], [true, %work]
  %number = zext i1 %answer to i64
  %result = call ptr @PyBool_FromLong(i64 %number)
  ret ptr %result
}

; An object's class is the last word of its header.
define internal ptr @word(ptr %arguments, i64 %position) {
  %object_at = getelementptr ptr, ptr %arguments, i64 %position
  %object = load ptr, ptr %object_at
  %fields_at = getelementptr i8, ptr %object, i64 $header
  %class_at = getelementptr ptr, ptr %fields_at, i64 -1
  %class = load ptr, ptr %class_at
  %is_int = icmp eq ptr %class, @PyLong_Type
  br i1 %is_int, label %int, label %other
int:
  %value = call ptr @PyLong_AsVoidPtr(ptr %object)
  ret ptr %value
other:
  ret ptr %object
}

declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyBool_FromLong(i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
