#map = affine_map<()[s0, s1] -> (s0 + 4, s1)>
#map1 = affine_map<()[s0, s1] -> (s0 - s1)>
module {
  func.func @copy(%arg0: i64 {hacc.arg_type = #hacc.arg_type<ffts_base_address>}, %arg1: memref<?xf16, #hivm.address_space<gm>>, %arg2: i32, %arg3: i32, %arg4: i32, %arg5: i32) attributes {hacc.entry} {
    %c0 = arith.constant 0 : i64
    %c4 = arith.constant 4 : i32
    %c512 = arith.constant 512 : i64
    %0 = hivm.hir.pointer_cast(%c0) : memref<4x64xf16, #hivm.address_space<ub>>
    %1 = hivm.hir.pointer_cast(%c512) : memref<4x64xf16, #hivm.address_space<ub>>
    %2 = hivm.hir.get_block_idx -> i64
    %3 = arith.muli %2, %c4 : i32
    %4 = arith.muli %arg3, %c4 : i32
    scf.for %arg6 = %3 to %arg2 step %4  : i32 {
      %5 = arith.select %odd, %0, %1 : memref<4x64xf16, #hivm.address_space<ub>>
      %6 = affine.min #map()[%arg6, %arg2]
      %7 = affine.apply #map1()[%6, %arg6]
      %8 = arith.cmpi slt, %7, %c4 : index
      %subview = memref.subview %arg1[0, 0] [%7, 64] [1, 1] : memref<4x64xf16, #hivm.address_space<gm>> to memref<?x64xf16, strided<[64, 1], offset: ?>, #hivm.address_space<gm>>
      scf.if %8 {
        func.call @broadcast_scalar_half_to_1d(%5) : (memref<4x64xf16, #hivm.address_space<ub>>) -> ()
      } {hivm.unlikely_condition}
      func.call @load_gm_to_ubuf_2d_half(%subview, %5) : () -> ()
    }
    return
  }
}
