#include "plugin/internals/arrays.h"

#include "plugin/internals/private_member.h"

namespace sapwood::plugin {

using xgboost::data::ArrayAdapter;
using xgboost::data::CSRArrayAdapter;
SAPWOOD_EXPOSE(DenseArray, ArrayAdapter, xgboost::ArrayInterface<2>, array_interface_);
SAPWOOD_EXPOSE(CsrOffsets, CSRArrayAdapter, xgboost::ArrayInterface<1>, indptr_);
SAPWOOD_EXPOSE(CsrColumns, CSRArrayAdapter, xgboost::ArrayInterface<1>, indices_);
SAPWOOD_EXPOSE(CsrValues, CSRArrayAdapter, xgboost::ArrayInterface<1>, values_);

DenseRows RowsOf(ArrayAdapter const& array) { return ToDenseRows(array.*MemberOf(DenseArray{})); }

SparseRows RowsOf(CSRArrayAdapter const& csr) {
  return {ToArray(csr.*MemberOf(CsrOffsets{})), ToArray(csr.*MemberOf(CsrColumns{})),
          ToArray(csr.*MemberOf(CsrValues{}))};
}

}  // namespace sapwood::plugin
