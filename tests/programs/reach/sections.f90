program sections
  implicit none
  type point
    integer(4) :: tag
    integer(8) :: x
  end type
  type holder
    integer(8), pointer :: p(:)
  end type
  integer(8), target :: m(10, 6)
  type(point), target :: points(4)
  type(holder) :: h
  integer(8), pointer :: field(:), shifted(:)
  integer(8), allocatable :: big(:,:)
  character(len=3) :: words(6)
  integer :: i
  m = reshape([(i, i = 1, 60)], [10, 6])
  allocate(big(-2:3000,5:1000))
  big = 7
  words = ['aaa','bbb','ccc','ddd','eee','fff']
  points = [(point(i, 100 * i), i = 1, 4)]
  h%p => m(3, 1:5:2)
  field => points%x
  shifted(-3:) => m(4, :)
  call total(m(2, :), m(9:5:-2, 1), m(1:10:3, 6:2:-2), points(4:1:-2), words(1:6:2))
contains
  subroutine total(row, back, tile, pts, ws)
    integer(8), intent(in) :: row(:), back(:), tile(:, :)
    type(point), intent(in) :: pts(:)
    character(len=*), intent(in) :: ws(:)
    print *, row, back, tile, pts, ws, h%p, field, shifted
  end subroutine
end program
