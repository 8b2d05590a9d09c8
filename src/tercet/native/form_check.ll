; Says whether a Python tuple holds exactly the NumPy arrays that some words describe.
;
; The words are the count and the address of ndarray; then for each array the address of its dtype,
; its rank, its shape and its strides. An object's class is the last word of its header. After the
; header, a tuple has its length, and an array has data, rank, shape, strides, base and dtype.

define zeroext i1 @routine(ptr %words, ptr %unused, ptr %unused_too, ptr %tuple) {
entry:
  %expected = load { i64, ptr }, ptr %words
  %count = extractvalue { i64, ptr } %expected, 0
  %ndarray = extractvalue { i64, ptr } %expected, 1
  %first_form = getelementptr i64, ptr %words, i64 2
  %items = getelementptr i8, ptr %tuple, i64 $items
  %length_at = getelementptr i8, ptr %tuple, i64 $header
  %length = load i64, ptr %length_at
  %same_count = icmp eq i64 %length, %count
  br i1 %same_count, label %next, label %differs
next:
  %position = phi i64 [0, %entry], [%following, %axes]
  %form = phi ptr [%first_form, %entry], [%next_form, %axes]
  %is_done = icmp eq i64 %position, %count
  br i1 %is_done, label %holds, label %object
object:
  %item_at = getelementptr ptr, ptr %items, i64 %position
  %item = load ptr, ptr %item_at
  %fields_at = getelementptr i8, ptr %item, i64 $header
  %class_at = getelementptr ptr, ptr %fields_at, i64 -1
  %class = load ptr, ptr %class_at
  %is_array = icmp eq ptr %class, %ndarray
  br i1 %is_array, label %array, label %differs
array:
  %fields = load { ptr, i32, ptr, ptr, ptr, ptr }, ptr %fields_at
  %short_rank = extractvalue { ptr, i32, ptr, ptr, ptr, ptr } %fields, 1
  %shape = extractvalue { ptr, i32, ptr, ptr, ptr, ptr } %fields, 2
  %strides = extractvalue { ptr, i32, ptr, ptr, ptr, ptr } %fields, 3
  %dtype = extractvalue { ptr, i32, ptr, ptr, ptr, ptr } %fields, 5
  %rank = zext i32 %short_rank to i64
  %form_head = load { ptr, i64 }, ptr %form
  %form_dtype = extractvalue { ptr, i64 } %form_head, 0
  %form_rank = extractvalue { ptr, i64 } %form_head, 1
  %form_shape = getelementptr i64, ptr %form, i64 2
  %form_strides = getelementptr i64, ptr %form_shape, i64 %form_rank
  %next_form = getelementptr i64, ptr %form_strides, i64 %form_rank
  %following = add i64 %position, 1
  %same_dtype = icmp eq ptr %dtype, %form_dtype
  %same_rank = icmp eq i64 %rank, %form_rank
  %same_head = and i1 %same_dtype, %same_rank
  br i1 %same_head, label %axes, label %differs
axes:
  %axis = phi i64 [0, %array], [%next_axis, %compare]
  %is_last = icmp eq i64 %axis, %rank
  br i1 %is_last, label %next, label %compare
compare:
  %same_length = call i1 @same(ptr %shape, ptr %form_shape, i64 %axis)
  %same_stride = call i1 @same(ptr %strides, ptr %form_strides, i64 %axis)
  %same_axis = and i1 %same_length, %same_stride
  %next_axis = add i64 %axis, 1
  br i1 %same_axis, label %axes, label %differs
holds:
  ret i1 true
differs:
  ret i1 false
}

define internal i1 @same(ptr %these, ptr %those, i64 %index) {
  %this_at = getelementptr i64, ptr %these, i64 %index
  %that_at = getelementptr i64, ptr %those, i64 %index
  %this = load i64, ptr %this_at
  %that = load i64, ptr %that_at
  %is_same = icmp eq i64 %this, %that
  ret i1 %is_same
}
