// Compiled once for each instruction set, with ISA naming its table.
//
// All that it includes has internal linkage and calls no template of the standard library.
// Otherwise the linker could keep an AVX-512 copy of a function for the baseline to call.
#include "cholesky.hpp"
#include "products.hpp"
#include "relaxation.hpp"
#include "shapley.hpp"
#include "slopes.hpp"
#include "smo.hpp"
#include "sweeps.hpp"

namespace softhull {

template <class T>
static constexpr Routines<T> routines{block<T>,          product<T>, products<T>,
                                      stored_product<T>, smo<T>,     relax<T>};

const Isa ISA{routines<float>,
              routines<double>,
              add_product,
              cholesky,
              cholesky_solve,
              {project, combine, add_outer_rows, squared_norms, count_columns, select_columns,
               dual_sweeps, joint_sweeps, primal_sweeps, lasso_sweeps},
              slopes,
              shapley};

}  // namespace softhull
